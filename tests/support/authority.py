"""Certificate authorities made for one test."""

import ssl
import subprocess

from tests.support.processes import find_program


class Authority:
    """A root, or with `parent` an intermediate."""

    def __init__(self, folder, name, parent=None):
        self.certificate = folder / f"{name}.crt"
        _issue(self.certificate, parent, "basicConstraints=critical,CA:TRUE")

    def server_context(self):
        """For a server on 127.0.0.1, which sends its own certificate alone."""
        certificate = self.certificate.with_stem(f"{self.certificate.stem}-server")
        _issue(certificate, self, "basicConstraints=CA:FALSE", "subjectAltName=IP:127.0.0.1")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, certificate.with_suffix(".key"))
        return context


def _issue(certificate, issuer, *extensions):
    command = [find_program("openssl"), "req", "-x509", "-nodes", "-subj", f"/CN={certificate.stem}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-out", certificate, "-keyout", certificate.with_suffix(".key")]
    for extension in extensions:
        command += ["-addext", extension]
    if issuer:
        command += ["-CA", issuer.certificate, "-CAkey", issuer.certificate.with_suffix(".key")]
    subprocess.run(command, check=True, capture_output=True)
