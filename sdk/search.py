"""Finding what was said in sessions, from your own code or as a model's tool."""

import asyncio
from datetime import UTC, datetime

from msgspec import Struct, structs

from interlock.actors.background.indexing import read_indexed
from interlock.agents.callbacks import call_user
from interlock.agents.retriever import HybridRetriever, Retriever
from interlock.agents.tools.context import Context
from interlock.agents.tools.tool import Tool
from interlock.broker.stores.search_index import Indexed
from interlock.broker.transport.loop_thread import client_loop
from interlock.client.async_client import AsyncClient
from interlock.schemas.codec import dumps
from interlock.schemas.errors import ConfigurationError
from interlock.schemas.messages import Message
from interlock.schemas.scope import Scope
from interlock.schemas.text import abridged, storable

_MOST_FOR_A_MODEL = 20
_CHARACTERS_FOR_A_MODEL = 2000


class SearchHit(Struct, frozen=True):
    """`scope` names the session, and `at` is when the message joined it, in Unix seconds."""

    message: Message
    scope: Scope
    at: float
    score: float


class ConversationSearch:
    """Searches the sessions of the app that it is given to: `App(agents, search=ConversationSearch())`."""

    def __init__(self, retriever: Retriever | None = None) -> None:
        if retriever is not None and not (isinstance(retriever, Retriever) and retriever.name):
            raise TypeError(f"a retriever has a name and the methods encode and score, unlike {retriever!r:.80}")
        self.retriever: Retriever = HybridRetriever() if retriever is None else retriever
        self._client: AsyncClient | None = None

    def attach(self, client: AsyncClient) -> None:
        """Called by `App`."""
        old, new = self._client and self._client.address, client.address
        if old and (old.url, old.namespace) != (new.url, new.namespace):
            raise ValueError("this ConversationSearch belongs to an app with other sessions; make one for each app")
        self._client = client

    def search(self, query: str, top_k: int = 5, *, scope: Scope, all_scopes: bool = False) -> list[SearchHit]:
        """The best matches, best first, in the scope's session or, if it names none, in those of its user.

        With `all_scopes=True`, in every session of its tenant that has the fields it sets.
        """
        return client_loop().run(self._search(query, top_k, scope, all_scopes))

    async def asearch(self, query: str, top_k: int = 5, *, scope: Scope, all_scopes: bool = False) -> list[SearchHit]:
        """`search`, for async code."""
        return await asyncio.wrap_future(client_loop().start(self._search(query, top_k, scope, all_scopes)))

    async def _search(self, query: str, top_k: int, scope: Scope, all_scopes: bool) -> list[SearchHit]:
        if not isinstance(query, str) or not query.strip():
            raise ValueError(f"query must be text that is not blank, not {query!r:.80}")
        if type(top_k) is not int or top_k < 1:
            raise ValueError(f"top_k must be a whole number above 0, not {top_k!r}")
        found = await self._candidates(scope, all_scopes)
        if not found:
            return []
        texts, encodings = [each.stored.message.content for _, each in found], [each.encoding for _, each in found]
        scores = await call_user(self.retriever.score, storable(query), texts, encodings)
        if len(scores) != len(found):
            raise TypeError(f"retriever {self.retriever.name!r}: score must return one number for each text")
        hits = [
            SearchHit(each.stored.message, session, each.stored.at, float(score))
            for (session, each), score in zip(found, scores, strict=True)
            if score > 0
        ]
        return sorted(hits, key=lambda hit: (hit.score, hit.at), reverse=True)[:top_k]

    async def _candidates(self, scope: Scope, all_scopes: bool) -> list[tuple[Scope, Indexed]]:
        if self._client is None:
            raise ConfigurationError("this ConversationSearch is in no app; pass it as App(agents, search=...)")
        connection = self._client.connection
        scope = connection.own_scope(scope)
        if not (all_scopes or scope.user or scope.session):
            raise ValueError("the scope must name a user or a session; all_scopes=True searches the whole tenant")
        exact = scope.session is not None and not all_scopes
        sessions = [scope] if exact else await self._client.sessions.list_scopes(scope=scope)
        return [
            (session, each)
            for partition in await connection.directory.partitions(scope.tenant)
            for session in sessions
            for each in await read_indexed(connection.cold, self.retriever, partition, session.key())
        ]


class ConversationSearchTool(Tool):
    """Lets a model search the sessions of the run's own user; with no user, the run's own session."""

    def __init__(self, search: ConversationSearch, *, name: str = "search_conversations") -> None:
        if not isinstance(search, ConversationSearch):
            raise TypeError(f"ConversationSearchTool takes a ConversationSearch, not {search!r:.80}")
        self._search = search
        super().__init__(name=name, effect="read")

    async def run(self, ctx: Context, query: str, top_k: int = 5) -> str:
        """Search earlier conversations with this user, by meaning and by keyword. The best match comes first.

        Args:
            query: What to look for: a question, a topic or an exact identifier.
            top_k: How many messages to return, up to 20.
        """
        scope = structs.replace(ctx.scope, session=None) if ctx.scope.user else ctx.scope
        has_history = scope.user or scope.session
        hits = await self._search.asearch(query, min(top_k, _MOST_FOR_A_MODEL), scope=scope) if has_history else []
        return dumps([_for_a_model(hit) for hit in hits]) if hits else "No earlier message matches."


def _for_a_model(hit: SearchHit) -> dict[str, str | None]:
    return {
        "session": hit.scope.session,
        "at": datetime.fromtimestamp(hit.at, UTC).isoformat(timespec="seconds"),
        "role": hit.message.role,
        "text": abridged(hit.message.content, _CHARACTERS_FOR_A_MODEL),
    }
