"""The real proxy and dialer without a VM, through tests/tools/egress_front.c. The test plays the guest."""

import http.client
import json
import socket
import ssl
import subprocess
import threading

from harness import BUILD, eventually


class Front:
    def __init__(self, folder, authority, network, secrets=None, env=None, registries=(), wrapper=()):
        names = [
            "site.test",
            "a.site.test",
            "b.site.test",
            "other.test",
            "github.test",
            "gitlab.test",
            "untrusted.test",
        ]
        usual = {"resolve": dict.fromkeys(names, "127.0.0.1"), "ca_files": [str(authority.file)]}
        (folder / "policy.yaml").write_text(json.dumps({"network": usual | network, "secrets": secrets}))
        self.process = subprocess.Popen(
            [*wrapper, BUILD / "egress-front", folder / "policy.yaml", json.dumps(registries)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env or {},
        )
        started = json.loads(self.process.stdout.readline())
        self.port, self.events = started["port"], []
        self.placeholders = dict(entry.split("=") for entry in started["environment"])
        self.trusted = started["authority"] + authority.file.read_text()
        self.reader = threading.Thread(
            target=lambda: self.events.extend(map(json.loads, self.process.stdout))
        )
        self.reader.start()

    def stop(self):
        self.process.stdin.close()
        self.reader.join()
        self.process.stdout.close()
        assert self.process.wait() == 0

    def event(self, **wanted):
        return eventually(lambda: [event for event in self.events if wanted.items() <= event.items()], 20)[-1]

    def connect(self, host, port):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=20)
        connection.sendall(f"{host} {port}\n".encode())
        return connection

    def context(self, *protocols):
        context = ssl.create_default_context(cadata=self.trusted)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.set_alpn_protocols(protocols)
        return context

    def secure(self, host, port, *protocols):
        return self.context(*protocols).wrap_socket(self.connect(host, port), server_hostname=host)

    def client(self, host, server):
        client = http.client.HTTPConnection(host, server.port)
        client.auto_open = False
        client.sock = (self.secure if server.context else self.connect)(host, server.port)
        return client

    def ask(self, host, server, method="GET", target="/", body=None, **headers):
        """The response, with its `text`."""
        client = self.client(host, server)
        client.request(
            method, target, body, {name.replace("_", "-"): value for name, value in headers.items()}
        )
        response = client.getresponse()
        response.text = response.read().decode(errors="replace")
        response.refusal = response.getheader("cordon-refusal")
        client.close()
        return response


def read_all(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def issuer(connection):
    with connection:
        return connection.getpeercert()["issuer"][0][0][1]
