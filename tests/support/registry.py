"""Enough of a schema registry's REST API for confluent-kafka's serialisers, and for livefit."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import SerializationContext


class MockRegistry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas, self.subjects = [], {}
        self.is_down, self.authorization, self.refusals = False, None, 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def client(self):
        return SchemaRegistryClient({"url": self.url})

    def serializer(self, schema, kind="avro"):
        make = {"avro": AvroSerializer, "json": JSONSerializer}[kind]
        text = json.dumps(schema) if isinstance(schema, dict | str) else schema
        serialize = make(schema_registry_client=self.client(), schema_str=text)
        return lambda value: serialize(value, SerializationContext("topic", "value"))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if schema.get("schemaType") == "AVRO":  # a real one leaves it out
            del schema["schemaType"]
        self.server.schemas.append(schema := schema | {"id": len(self.server.schemas) + 1})
        self.server.subjects[self.path.split("/")[2].split("?")[0]] = schema
        self._answer(200, schema)

    def do_GET(self):
        server, by_id = self.server, re.match(r"/schemas/ids/(\d+)", self.path)
        if server.is_down:
            server.refusals += 1
            self._answer(503, {})
        elif server.authorization not in (None, self.headers["Authorization"]):
            self._answer(401, {"error_code": 401})
        elif by_id and 0 < int(by_id[1]) <= len(server.schemas):
            self._answer(200, server.schemas[int(by_id[1]) - 1])
        elif self.path.startswith("/subjects/") and self.path.split("/")[2] in server.subjects:
            self._answer(200, server.subjects[self.path.split("/")[2]])
        else:
            self._answer(404, {"error_code": 40403 if by_id else 404, "message": "not found"})

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(data := json.dumps(body).encode())))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


def avro_record(name="Row", **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}
