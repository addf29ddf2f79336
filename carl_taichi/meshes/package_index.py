"""Downloads one file of a project from the package index that pip or uv is set to use, without needing either."""

import configparser
import os
import re
import ssl
import sys
import tomllib
from html import unescape
from http.client import HTTPException
from pathlib import Path
from urllib import parse, request

import platformdirs

DEFAULT_INDEX = "https://pypi.org/simple"


def download(project: str, file_name: str, most_bytes: int, timeout_s: float) -> bytes:
    """The first `most_bytes` of the file, from the first index that has it. Any failure is an `OSError`."""
    settings = _pip_settings()
    pages = [
        link if "://" in link else Path(link).expanduser().absolute().as_uri()
        for link in settings.get("find-links", "").split()
    ]
    if settings.get("no-index", "").lower() not in ("1", "true", "yes", "on"):
        indexes = [*_uv_indexes(), *settings.get("index-url", "").split()] or [DEFAULT_INDEX]
        pages += [f"{index.rstrip('/')}/{project}/" for index in indexes + settings.get("extra-index-url", "").split()]
    failures = []
    for page in pages:
        address = parse.urlsplit(page)
        url = address._replace(netloc=address.netloc.rpartition("@")[2]).geturl()  # no password reaches a message
        try:
            opener = _opener(address, settings.get("cert"))
            with opener.open(_link_to(file_name, url, opener, timeout_s), timeout=timeout_s) as response:
                return response.read(most_bytes)
        except (OSError, ValueError, HTTPException) as error:
            failures.append(f"{url}: {getattr(error, 'reason', error)}")
    raise OSError("; ".join(failures) or "pip is set to use no index")


def _link_to(file_name: str, page: str, opener: request.OpenerDirector, timeout_s: float) -> str:
    """A page is in the simple repository API's HTML, or is a folder that holds the file."""
    if page.startswith("file:"):
        path = Path(request.url2pathname(parse.urlsplit(page).path))
        if (path / file_name).is_file():
            return (path / file_name).as_uri()
        page = (path / "index.html" if path.is_dir() else path).as_uri()
    with opener.open(page, timeout=timeout_s) as response:
        for link in re.findall(r"""href=["']([^"'#]+)""", response.read().decode(errors="replace")):
            if parse.urlsplit(link).path.endswith(file_name):
                return parse.urljoin(response.url, unescape(link))
    raise OSError(f"it does not list {file_name}")


def _opener(address: parse.SplitResult, certificates: str | None) -> request.OpenerDirector:
    passwords = request.HTTPPasswordMgrWithPriorAuth()
    if address.username:
        user, password = parse.unquote(address.username), parse.unquote(address.password or "")
        host = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
        passwords.add_password(None, host, user, password, is_authenticated=True)
    secure = request.HTTPSHandler(context=ssl.create_default_context(cafile=certificates))
    return request.build_opener(request.HTTPBasicAuthHandler(passwords), secure)


def _pip_settings() -> dict[str, str]:
    """Later files win over earlier ones, and the environment over them all, as in pip."""
    folders: list[str | Path] = [
        *platformdirs.site_config_dir("pip", False, multipath=True).split(os.pathsep),
        "/etc",
        Path.home() / ".pip",
        Path.home() / ".config/pip",
        platformdirs.user_config_dir("pip", False, roaming=True),
        sys.prefix,
    ]
    chosen, parser = os.environ.get("PIP_CONFIG_FILE", ""), configparser.RawConfigParser()
    if chosen != os.devnull:
        parser.read([*(Path(folder, name) for folder in folders for name in ("pip.conf", "pip.ini")), chosen])
    pairs = [pair for section in ("global", "install") if section in parser for pair in parser[section].items()]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_") and value]
    return {name.lower().replace("_", "-"): value for name, value in pairs}


def _uv_indexes() -> list[str]:
    file = platformdirs.user_config_path("uv", False, roaming=True) / "uv.toml"
    settings = tomllib.loads(file.read_text("utf-8")) if file.is_file() else {}
    named = [os.environ.get("UV_DEFAULT_INDEX"), os.environ.get("UV_INDEX_URL"), settings.get("index-url")]
    return [url for url in (*named, *(index.get("url") for index in settings.get("index", ()))) if url]
