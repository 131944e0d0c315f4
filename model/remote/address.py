"""Takes a server's URL apart, so that the part which is shown holds no secret."""

from base64 import b64encode
from dataclasses import dataclass, field

import httpx2

from schema_head.protocol import SetupError

SYSTEM_ONE_ROUTE, CHAT_ROUTE = "/v1/systemone", "/v1/chat/completions"


@dataclass(frozen=True)
class Address:
    root: str  # Without a login, a route or a name.
    host: str  # With its port.
    model: str = ""  # What follows the #.
    chat: bool = False  # The URL named the chat route.
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)  # Without a user, it is a bearer key.

    def __str__(self) -> str:
        return self.root + CHAT_ROUTE * self.chat + f"#{self.model}" * bool(self.model)

    @property
    def login(self) -> str:
        """The Authorization header that the URL itself gives, if any."""
        if self.user:
            return f"Basic {b64encode(f'{self.user}:{self.password}'.encode()).decode()}"
        return self.password and f"Bearer {self.password}"


def parse_address(text: str) -> Address:
    """Reads `http[s]://[[USER]:KEY@]HOST[:PORT][/PATH][#MODEL]`. Its errors quote none of it, as it may hold a key."""
    try:
        url = httpx2.URL(text)
        valid = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16
    except (httpx2.InvalidURL, UnicodeError):
        valid = False
    if not valid:
        raise SetupError("The URL cannot be sent. Write it as http://HOST:PORT or https://HOST, then any #MODEL.")
    if url.query:
        raise SetupError("The URL has a query, which is never sent. Name a model as in http://HOST:PORT#MODEL.")
    host, path = url.netloc.decode(), url.raw_path.decode().rstrip("/?")
    root = path.removesuffix(CHAT_ROUTE).removesuffix("/systemone").removesuffix("/v1")
    chat = path.endswith(CHAT_ROUTE)
    return Address(f"{url.scheme}://{host}{root}", host, url.fragment.strip(), chat, url.username, url.password)
