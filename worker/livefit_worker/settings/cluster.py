"""Reaching Kafka and its schema registry."""

import ssl
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from livefit.errors import LivefitError
from livefit.options import assignments
from livefit_worker.settings.base import Secret, Settings

CLIENT_OPTIONS: dict[str, type] = {
    "bootstrap_timeout_ms": int,
    "client_dns_lookup": str,
    "client_id": str,
    "client_rack": str,
    "connections_max_idle_ms": int,
    "fetch_max_bytes": int,
    "fetch_max_wait_ms": int,
    "fetch_min_bytes": int,
    "max_partition_fetch_bytes": int,
    "metadata_max_age_ms": int,
    "receive_buffer_bytes": int,
    "reconnect_backoff_max_ms": int,
    "reconnect_backoff_ms": int,
    "request_timeout_ms": int,
    "retry_backoff_ms": int,
    "send_buffer_bytes": int,
}
"""Those of kafka-python's settings on which no guarantee rests."""


class TrustSettings(Settings):
    """The certificates for TLS."""

    tls_ca: Path | None = None
    """trust the certificates in this PEM file, not the system's"""
    tls_cert: Path | None = None
    """this client's certificate, for mutual TLS, as PEM"""
    tls_key: Path | None = None
    """its private key, unless that is in the same file"""
    tls_key_password: Secret = None

    def tls_context(self) -> ssl.SSLContext:
        path = self.tls_ca
        try:
            context = ssl.create_default_context(cafile=path)
            if path := self.tls_cert:
                password = self.tls_key_password.get_secret_value() if self.tls_key_password else ""
                context.load_cert_chain(path, self.tls_key, password)
        except OSError as error:
            raise LivefitError(
                f"{path} cannot be loaded ({error.strerror}): TLS files must be PEM, a "
                "certificate needs its --tls-key, and a locked key LIVEFIT_TLS_KEY_PASSWORD"
            ) from None
        return context


class RegistrySettings(TrustSettings):
    """Where the schema registry is."""

    schema_registry: str | None = None
    """the URL of a Confluent-compatible schema registry, for Avro and JSON Schema"""
    schema_registry_auth: Secret = None
    """USER:PASSWORD"""

    @field_validator("schema_registry")
    @classmethod
    def _a_plain_url(cls, url: str | None) -> str | None:
        if url and "@" in url:
            raise LivefitError("put the registry's USER:PASSWORD in LIVEFIT_SCHEMA_REGISTRY_AUTH")
        if url and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
            raise ValueError("should be such as https://registry:8081")
        return url


class ClusterSettings(TrustSettings):
    """Where Kafka is, and how to sign in."""

    brokers: str
    """Kafka's address, as host:port[,host:port]"""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = None
    """PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL (default: SASL_SSL with a username, else SSL with
    a TLS file, else PLAINTEXT)"""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    """PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"""
    username: str | None = None
    """for SASL; give the password as LIVEFIT_PASSWORD, or in the config file"""
    password: Secret = None
    client: dict[str, int | str] = Field({})
    """pass a setting to kafka-python, as client_rack=eu-1a; may be repeated"""

    @field_validator("security_protocol", "sasl_mechanism", mode="before")
    @classmethod
    def _any_case(cls, given: Any) -> Any:
        return given.upper() if isinstance(given, str) else given

    @field_validator("client", mode="before")
    @classmethod
    def _harmless(cls, given: Any) -> dict[str, Any]:
        options = {}
        for spelt, value in given.items() if isinstance(given, dict) else assignments(given):
            if (name := spelt.replace(".", "_").replace("-", "_")) not in CLIENT_OPTIONS:
                raise LivefitError(
                    f"--client {spelt.partition('=')[0]}: only settings on which no guarantee "
                    f"rests can be passed on: {', '.join(CLIENT_OPTIONS)}"
                )
            options[name] = CLIENT_OPTIONS[name](str(value))
        return options

    @model_validator(mode="after")
    def _credentials_are_whole(self) -> Self:
        if self.protocol.startswith("SASL") and not (self.username and self.password):
            raise LivefitError(f"{self.protocol} needs --username, and LIVEFIT_PASSWORD")
        if self.username and not self.protocol.startswith("SASL"):
            raise LivefitError(f"--username needs SASL_SSL or SASL_PLAINTEXT, not {self.protocol}")
        return self

    @property
    def protocol(self) -> str:
        has_files = self.tls_ca or self.tls_cert
        usual = "SASL_SSL" if self.username else "SSL" if has_files else "PLAINTEXT"
        return self.security_protocol or usual
