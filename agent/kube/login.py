"""Who a kubeconfig's user is: a certificate, a token or a password, or what a credential plugin gives."""

import base64
import json
import os
import time
from typing import NamedTuple
from urllib.parse import quote

from agent.kube.kubeconfig import Context, Section
from agent.kube.objects import Json

PLUGIN_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
PLUGIN_SECONDS = 120  # with no terminal; a person at one may take as long as they like
Headers = tuple[tuple[str, str], ...]


class Login(NamedTuple):
    authorization: str = ""
    token_file: str = ""
    certificate: str = ""  # PEM
    key: str = ""  # PEM


def log_in(context: Context) -> Login:
    user = context.user
    login = _written_login(user)
    plugin = user.section("exec")
    provider = user.section("auth-provider")
    if plugin.fields and provider.fields:
        raise user.fault("it has both exec and auth-provider")
    if plugin.fields and not any(login):
        return _run_plugin(plugin, context.cluster)
    if provider.fields and not (login.authorization or login.token_file):
        return login._replace(authorization=f"Bearer {_oidc_token(provider)}")
    return login


def impersonation(user: Section) -> Headers:
    """The headers for `as` and its companions."""
    headers = [("Impersonate-Group", group) for group in user.texts("as-groups")]
    if user.text("as-uid"):
        headers.append(("Impersonate-Uid", user.text("as-uid")))
    extra = user.section("as-user-extra")
    for key in extra.fields:
        headers += [(f"Impersonate-Extra-{quote(str(key), safe='')}", value) for value in extra.texts(key)]
    if user.text("as"):
        headers.append(("Impersonate-User", user.text("as")))
    elif headers:
        raise user.fault("as-groups, as-uid and as-user-extra need `as`")
    return tuple(headers)


def _written_login(user: Section) -> Login:
    login = Login()
    if certificate := user.pem("client-certificate"):
        login = Login(certificate=certificate, key=user.pem("client-key"))
        if not login.key:
            raise user.fault("its client certificate has no client-key")
    token = user.text("token")
    token_file = user.path("tokenFile")
    if user.text("username"):
        if token or token_file:
            raise user.fault("it has both a token and a username")
        pair = f"{user.text('username')}:{user.text('password')}"
        return login._replace(authorization=f"Basic {base64.b64encode(pair.encode()).decode()}")
    if token_file and (not token or os.access(token_file, os.R_OK)):
        return login._replace(token_file=token_file)
    return login._replace(authorization=f"Bearer {token.strip()}") if token else login


def _oidc_token(provider: Section) -> str:
    """The stored token. Refreshing is left to kubectl: a refresh token works once, and we never write a kubeconfig."""
    if provider.text("name") != "oidc":
        raise provider.fault(f'kubectl no longer has the auth-provider "{provider.text("name")}": use an exec plugin')
    token = provider.section("config").text("id-token")
    try:
        _, claims, _ = token.split(".")
        valid = json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"] > time.time()
    except (ValueError, LookupError, TypeError):
        valid = False
    if not valid:
        raise provider.fault("its OIDC id-token is missing or has expired: run `kubectl auth whoami` to refresh it")
    return token


def _run_plugin(plugin: Section, cluster: Section) -> Login:
    """The plugin keeps our stderr, and our terminal if it may, so that its login prompt reaches the user."""
    import subprocess  # here, because a pod runs no plugin and every module costs resident memory

    version = plugin.text("apiVersion")
    if version not in PLUGIN_VERSIONS:
        raise plugin.fault(f"the apiVersion of exec must be {' or '.join(PLUGIN_VERSIONS)}")
    program = plugin.path("command") if os.sep in plugin.text("command") else plugin.text("command")
    if not program:
        raise plugin.fault("exec has no command")
    interactive = _is_interactive(plugin)
    request: Json = {"interactive": interactive}
    if plugin.flag("provideClusterInfo"):
        request["cluster"] = _cluster_info(cluster)
    variables = {variable.text("name"): variable.text("value") for variable in plugin.sections("env")}
    try:
        info = json.dumps({"apiVersion": version, "kind": "ExecCredential", "spec": request})
        done = subprocess.run(
            [program, *plugin.texts("args")],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": info},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=None if interactive else PLUGIN_SECONDS,
        )
    except OSError as error:
        hint = plugin.text("installHint")
        raise plugin.fault(f"cannot run the credential plugin {program}: {error.strerror}. {hint}") from error
    except (ValueError, TypeError) as error:
        raise plugin.fault(f"cannot run the credential plugin {program}: {error}") from error
    except subprocess.TimeoutExpired as error:
        raise plugin.fault(f"the credential plugin {program} gave no answer in {PLUGIN_SECONDS} s") from error
    if done.returncode:
        raise plugin.fault(f"the credential plugin {program} failed with exit code {done.returncode}")
    return _plugin_login(plugin, done.stdout)


def _is_interactive(plugin: Section) -> bool:
    mode = plugin.text("interactiveMode") or "IfAvailable"
    if mode not in ("Never", "IfAvailable", "Always"):
        raise plugin.fault("interactiveMode must be Never, IfAvailable or Always")
    if mode == "Always" and not os.isatty(0):
        raise plugin.fault("its credential plugin needs a terminal, and standard input is not one")
    return mode != "Never" and os.isatty(0)


def _cluster_info(cluster: Section) -> Json:
    info: Json = {key: cluster.text(key) for key in ("server", "tls-server-name", "proxy-url")}
    info["insecure-skip-tls-verify"] = cluster.flag("insecure-skip-tls-verify")
    info["certificate-authority-data"] = base64.b64encode(cluster.pem("certificate-authority").encode()).decode()
    for extension in cluster.sections("extensions"):
        if extension.text("name") == "client.authentication.k8s.io/exec":
            info["config"] = extension.fields.get("extension")
    return {key: value for key, value in info.items() if value}


def _plugin_login(plugin: Section, output: bytes) -> Login:
    version = plugin.text("apiVersion")
    try:
        answer = json.loads(output)
    except ValueError:
        answer = None
    if not isinstance(answer, dict) or answer.get("apiVersion") != version:
        raise plugin.fault(f"its credential plugin did not print an ExecCredential of {version}")
    status = plugin._replace(fields=answer).section("status")
    token = status.text("token").strip()
    login = Login(
        authorization=token and f"Bearer {token}",
        certificate=status.text("clientCertificateData"),
        key=status.text("clientKeyData"),
    )
    if not any(login) or bool(login.certificate) != bool(login.key):
        raise plugin.fault("its credential plugin must give a token, or a certificate with its key")
    return login
