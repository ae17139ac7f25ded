import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

from interlock.broker.transport.loop_thread import client_loop


def count_loops_of_threads_that_come_together():
    together = threading.Barrier(8)

    def ask(_):
        together.wait()
        return client_loop()

    with ThreadPoolExecutor(8) as pool:
        return len(set(pool.map(ask, range(8))))


def test_threads_that_make_their_first_calls_together_share_one_loop():
    with multiprocessing.get_context("spawn").Pool(1) as fresh:
        assert fresh.apply(count_loops_of_threads_that_come_together) == 1
