"""From settings to kafka-python's, and from a refusal to its likely cause."""

import re
from typing import Any

from kafka import errors

from livefit_worker.settings.cluster import ClusterSettings

_BAD_LOGIN = errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError
_NEEDS: dict[type[Exception], str] = {
    errors.TopicAuthorizationFailedError: "this use of a topic",
    errors.GroupAuthorizationFailedError: "Read on the group livefit.NAME",
    errors.TransactionalIdAuthorizationFailedError: "Write on the ids livefit.NAME.*",
}
_FIXES: dict[type[Exception], str] = {
    errors.InvalidSessionTimeoutError: "stock brokers need a --failover-s of at least 6",
    errors.InvalidTransactionTimeoutError: "--failover-s is over transaction.max.timeout.ms",
}
REFUSALS = (
    *_BAD_LOGIN,
    *_FIXES,
    errors.AuthorizationError,
    errors.IncompatibleBrokerVersion,
    errors.InvalidConfigurationError,
    errors.InvalidPartitionsError,
    errors.InvalidRecordError,
    errors.InvalidReplicationFactorError,
    errors.InvalidTimestampError,
    errors.InvalidTopicError,
    errors.PolicyViolationError,
    errors.UnsupportedVersionError,
)
"""Errors that would only come again."""
MAX_REASON_CHARACTERS = 400


def security_config(settings: ClusterSettings) -> dict[str, Any]:
    config: dict[str, Any] = {"security_protocol": settings.protocol}
    if settings.protocol.endswith("SSL"):
        config["ssl_context"] = settings.tls_context()
    if settings.username and settings.password:
        config["sasl_mechanism"] = settings.sasl_mechanism
        config["sasl_plain_username"] = settings.username
        config["sasl_plain_password"] = settings.password.get_secret_value()
    return config


def unwrapped(error: Exception) -> Exception:
    """kafka-python passes on some of a broker's errors only in the text of a plain KafkaError."""
    code = re.search(r"\[Error (\d+)\]", str(error)) if type(error) is errors.KafkaError else None
    return errors.for_code(int(code[1]))() if code else error


def explain(settings: ClusterSettings, error: Exception) -> str:
    error = unwrapped(error)
    where = f"Kafka at {settings.brokers}"
    if isinstance(error, _BAD_LOGIN):
        return (
            f"{where} refuses the password of {settings.username!r}, or {settings.sasl_mechanism}: "
            "check --username, LIVEFIT_PASSWORD and --sasl-mechanism"
        )
    if isinstance(error, errors.AuthorizationError):
        need = _NEEDS.get(type(error), "a permission")
        return f"{where} denies access, for want of an ACL that allows {need} ({error})"
    if fix := _FIXES.get(type(error)):
        return f"{where} refuses a timeout ({type(error).__name__}): {fix}"
    return f"{where}: {in_one_line(error)}"


def in_one_line(error: Exception) -> str:
    """kafka-python may give only a code, or else a whole request and its response."""
    text = " ".join(re.sub(r"^\[Error -?\d+\] ", "", str(error)).split())
    if found := re.search(r"error_message=(['\"])(.+?)\1[,)]", text):
        text = f"{type(error).__name__}: {found[2]}"
    elif re.search(r"(Request|Response)(_v\d+)?\(", text) or not any(error.args):
        text = f"{type(error).__name__}: {getattr(error, 'description', None) or 'no reason given'}"
    return text[:MAX_REASON_CHARACTERS]


def explain_silence(settings: ClusterSettings, failures: list[Exception]) -> str:
    """For a cluster that could not be reached, from what went wrong with each attempt."""
    where, seen = f"Kafka at {settings.brokers}", " ".join(map(str, failures))
    for failure in failures:
        if isinstance(failure, _BAD_LOGIN):
            return explain(settings, failure)
    if found := re.search(r"certificate verify failed: ([^(]*) \(", seen):
        return f"{where} has an untrusted certificate ({found[1]}): see --tls-ca"
    if re.search("CERTIFICATE|UNKNOWN_CA", seen):
        return f"{where} wants a client certificate that it trusts: see --tls-cert and --tls-key"
    if re.search("disconnected|Handshake|reset by peer|InvalidReceive|Sasl", seen):
        return (
            f"{where} does not accept {settings.protocol}: check --security-protocol and --username"
        )
    return (
        f"no Kafka broker answers at {settings.brokers}: check --brokers, "
        "or start one with `livefit broker`"
    )
