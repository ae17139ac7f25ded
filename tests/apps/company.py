"""An app whose people sign in at the provider in TEST_ISSUER."""

import os

from interlock import Agent, App
from interlock.channels.web.inbox import OIDC
from tests.apps.inbox import Obedient, migrate
from tests.support import effects

sign_in = OIDC(os.environ["TEST_ISSUER"], "inbox", name_claim="login", members=["group:sre"], recheck=0.2)
app = App([Agent("ops", Obedient(), tools=[migrate])], sign_in=sign_in, namespace=effects.NAMESPACE)
