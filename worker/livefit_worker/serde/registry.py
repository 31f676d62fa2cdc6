"""Asking a Confluent-compatible schema registry."""

import base64
import http.client
import json
import time
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import quote

from livefit.errors import LivefitError
from livefit_worker.settings.cluster import RegistrySettings

TIMEOUT_S = 2
UNKNOWN_FOR_S = 10
"""How long an id that the registry did not know is not asked for again."""
MAX_UNKNOWN_IDS = 10_000
MAX_REFERENCES = 200
_NO_SUCH_SCHEMA = 40403

Description = dict[str, Any]
"""A schema's `type`, and its `texts`: those that it refers to, then its own."""


class RegistryDownError(LivefitError):
    """The registry does not answer. No message is to blame, so ask again."""


class Registry:
    """Fetches schemas and remembers them. Without a URL, it has only those that it is given."""

    def __init__(
        self, settings: RegistrySettings | None = None, known: dict[int, Description] | None = None
    ) -> None:
        self.url = settings and settings.schema_registry
        self.known = known or {}
        self._settings, self._unknown = settings, dict[int, float]()

    def describe(self, id_: int) -> Description | None:
        if self.url and id_ not in self.known and time.monotonic() >= self._unknown.get(id_, 0):
            if answer := self._get(f"schemas/ids/{id_}"):
                texts = self._texts(answer, set())
                self.known[id_] = {"type": answer.get("schemaType", "AVRO"), "texts": texts}
            else:
                if len(self._unknown) >= MAX_UNKNOWN_IDS:
                    self._unknown.clear()
                self._unknown[id_] = time.monotonic() + UNKNOWN_FOR_S
        return self.known.get(id_)

    def _texts(self, answer: dict[str, Any], asked: set[str]) -> list[str]:
        texts = []
        for reference in answer.get("references") or ():
            path = (
                f"subjects/{quote(reference['subject'], '')}/versions/{int(reference['version'])}"
            )
            if path not in asked and len(asked) < MAX_REFERENCES:
                asked.add(path)
                texts += self._texts(self._get(path + "?deleted=true"), asked)
        return [*texts, answer["schema"]]

    def _get(self, path: str) -> dict[str, Any]:
        """Empty only when the registry itself says that it has no such schema."""
        settings, url = self._settings, f"{str(self.url).rstrip('/')}/{path}"
        assert settings
        request = urllib.request.Request(url)
        if auth := settings.schema_registry_auth:
            token = base64.b64encode(auth.get_secret_value().encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        context = None
        if request.type == "https":
            (context := settings.tls_context()).load_default_certs()
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_S, context=context) as response:
                answer: dict[str, Any] = json.load(response)
            return answer | {"schema": answer["schema"]}
        except urllib.error.HTTPError as error:
            with error:
                if error.code == 404 and str(_NO_SUCH_SCHEMA).encode() in error.read(1_000):
                    return {}
            if error.code in (401, 403):
                raise LivefitError(
                    f"the schema registry at {self.url} refuses access ({error.code}): "
                    "set LIVEFIT_SCHEMA_REGISTRY_AUTH to USER:PASSWORD"
                ) from None
            problem = f"status {error.code}"
        except (OSError, http.client.HTTPException) as error:
            problem = str(getattr(error, "reason", error))
        except LookupError, TypeError, ValueError:
            problem = "its answer is not a schema"
        raise RegistryDownError(f"the schema registry at {self.url} is not answering ({problem})")
