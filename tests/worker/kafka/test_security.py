"""TLS, SASL and ACLs, on a broker of their own. The ACLs here are those that the docs list."""

import contextlib
import uuid

import pytest
import trustme
from confluent_kafka import admin

from livefit_worker.local.broker import HOST, free_ports, local_kafka
from livefit_worker.local.jars import MissingToolError
from tests.conftest import unavailable
from tests.support.answers import D, assert_fit_of_d
from tests.support.marks import sampled
from tests.support.streams import COMPACTED, Stream, wait_until

pytestmark = pytest.mark.xdist_group("security")
PASSWORD = "correct-horse"
JAAS = "org.apache.kafka.common.security.{}LoginModule required {};"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name in ("broker", "app"):
        issued = authority.issue_cert(HOST, common_name=name)
        key = trustme.load_pem_private_key(issued.private_key_pem.bytes(), None)
        pem = trustme.Encoding.PEM, trustme.PrivateFormat.PKCS8, trustme.NoEncryption()
        (folder / f"{name}.pem").write_bytes(
            key.private_bytes(*pem) + issued.cert_chain_pems[0].bytes()
        )
    ports = dict(zip(("SSL", "SASL_SSL"), free_ports([0, 0]), strict=True))
    listeners = "".join(f",{name}://{HOST}:{port}" for name, port in ports.items())

    def adjust(settings):
        return {
            "listeners": settings["listeners"] + listeners,
            "advertised.listeners": settings["advertised.listeners"] + listeners,
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,"
            + ",".join(f"{name}:{name}" for name in ("PLAINTEXT", *ports)),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": folder / "ca.pem",
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:.*CN=([a-z]+).*/$1/",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": JAAS.format(
                "plain.Plain", f'user_app="{PASSWORD}"'
            ),
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": JAAS.format("scram.Scram", ""),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }

    with contextlib.ExitStack() as stack:
        try:
            kafka = stack.enter_context(local_kafka(adjust=adjust))
        except MissingToolError as error:
            unavailable(str(error))
        client = admin.AdminClient({"bootstrap.servers": kafka.brokers})
        scram = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
        user = admin.UserScramCredentialUpsertion("app", scram, PASSWORD.encode())
        client.alter_user_scram_credentials([user])["app"].result()
        yield kafka.brokers, {name: f"{HOST}:{port}" for name, port in ports.items()}, folder


@pytest.fixture
def stream(secured):
    with contextlib.closing(Stream(secured[0], f"test-{uuid.uuid4().hex[:12]}")) as stream:
        stream.send(D)
        yield stream


def allow(stream, without=()):
    name = stream.topic
    needs = {
        ("TOPIC", "LITERAL", name): "READ DESCRIBE_CONFIGS",
        ("TOPIC", "PREFIXED", f"{name}."): "READ WRITE DESCRIBE_CONFIGS CREATE",
        ("GROUP", "LITERAL", f"livefit.{name}"): "READ",
        ("TRANSACTIONAL_ID", "PREFIXED", f"livefit.{name}."): "WRITE",
    }
    bindings = [
        admin.AclBinding(kind, resource, pattern, "User:app", "*", operation, "ALLOW")
        for (kind, pattern, resource), operations in needs.items()
        for operation in operations.split()
        if kind not in without and operation not in without
    ]
    for created in stream.admin.create_acls(bindings).values():
        created.result()
    everything = admin.AclBindingFilter("ANY", None, "ANY", None, None, "ANY", "ANY")
    wait_until(lambda: set(bindings) <= set(stream.admin.describe_acls(everything).result()))


@pytest.fixture
def run(livefit, stream, secured, monkeypatch):
    def command(*flags, listener="SASL_SSL", password=PASSWORD, name="run"):
        monkeypatch.setenv("LIVEFIT_PASSWORD", password)
        own = ["y ~ x", "--topic", stream.topic, "--until-end"] if name == "run" else []
        quick = "--client=bootstrap_timeout_ms=2000"
        return livefit(
            name, *own, "--name", stream.topic, "--brokers", secured[1][listener], quick, *flags
        )

    return command


@pytest.fixture
def trust(secured):
    return f"--tls-ca={secured[2] / 'ca.pem'}"


@pytest.mark.parametrize("way", sampled(["SCRAM-SHA-512", "PLAIN", "mutual TLS"], 2))
def test_a_pipeline_needs_only_the_listed_acls(stream, secured, run, trust, way):
    allow(stream)
    flags, listener = ["--username=app", "--sasl-mechanism", way], "SASL_SSL"
    if way == "mutual TLS":
        flags, listener = ["--tls-cert", secured[2] / "app.pem"], "SSL"
    assert (done := run(trust, *flags, listener=listener)).status == 0, done.err
    assert_fit_of_d(run(trust, *flags, "--json", listener=listener, name="show").json)


def test_topics_made_beforehand_need_no_create(stream, run, trust):
    allow(stream, without=["CREATE"])
    assert "for want of an ACL" in run(trust, "--username=app").error
    for suffix in (".predictions", ".rejects", ".coefficients", ".state"):
        stream.create(
            suffix=suffix,
            config=COMPACTED if suffix in ".coefficients.state" else {},
        )
    assert run(trust, "--username=app").status == 0
    assert len(stream.read(".predictions")) == 5


@pytest.mark.parametrize(
    ("missing", "words"),
    [
        ("TOPIC", "topic"),
        ("WRITE", "ids livefit"),
        ("GROUP", "group"),
        ("DESCRIBE_CONFIGS", "DescribeConfigs"),
    ],
)
def test_a_missing_acl_says_so(stream, run, trust, missing, words):
    allow(stream, without=[missing])
    done = run(trust, "--username=app")
    assert done.status == 2
    assert "for want of an ACL" in done.err
    assert words in done.err


def test_a_group_that_cannot_be_seen_is_not_taken_for_stopped(stream, run, trust):
    stream.run()
    allow(stream, without=["GROUP"])
    assert (
        "for want of an ACL" in run(trust, "--username=app", "--key=a", "--yes", name="reset").error
    )


def test_each_mistake_is_named_and_no_password_is_shown(run, trust):
    error = run(trust, "--username=app", password="wrong-horse").error
    assert "refuses the password of 'app'" in error
    assert "horse" not in error
    assert "untrusted certificate" in run("--username=app").error
    assert "wants a client certificate" in run(trust, listener="SSL").error
    assert "does not accept PLAINTEXT" in run().error


@pytest.mark.parametrize("setting", ["isolation.level=read_uncommitted", "acks=0", "check_crcs=0"])
def test_no_client_setting_switches_off_a_guarantee(livefit, setting):
    assert "no guarantee" in livefit("show", "--brokers=b", "--name=n", "--client", setting).error
