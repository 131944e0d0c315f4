import base64
import io
import json
import struct
import zlib

import pytest
from PIL import Image

from benchmarks.plain import score_plain
from schema_head import RequestError
from schema_head.render import images
from schema_head.serving.body import zstd
from tests.support import assert_differ, assert_same, request


def image_bytes(size=(60, 40), mode="RGB", colour="red", format="PNG", **options):
    buffer = io.BytesIO()
    Image.new(mode, size, colour).save(buffer, format, **options)
    return buffer.getvalue()


def url(data):
    return "data:image/png;base64," + base64.b64encode(data).decode()


def with_images(*data, **options):
    return {**request(**options), "images": list(map(url, data))}


def claiming(width, height):
    """A small PNG whose header claims another size."""
    data = image_bytes()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("data", "tokens"),
    [
        (image_bytes((1, 1)), 2),
        (image_bytes((3000, 2)), 5),
        (image_bytes((29, 57), "L", format="JPEG"), 9),
        (image_bytes((28, 28), "P", transparency=b"\x80"), 2),
        (image_bytes((28, 28), "CMYK", format="JPEG"), 2),
        (image_bytes((500, 500), "RGBA", format="WEBP"), 20),
    ],
    ids=["dot", "sliver", "grey", "palette", "cmyk", "webp"],
)
def test_image_tokens_count_in_every_rotation(published, data, tokens):
    body = with_images(data, permutations=3)
    response = published.score(body)
    assert response["usage"]["input_tokens_details"] == {"image_tokens": 3 * tokens}
    assert_same(response, score_plain(published, body))


def test_the_pixels_matter_and_images_run_alone(published):
    red, blue = with_images(image_bytes()), with_images(image_bytes(colour="blue"))
    assert_differ(published.score(red), published.score(blue))
    assert not published.fits([published.plan(red), published.plan(request())])


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        ("http://127.0.0.1:1/a.png", "never fetches"),
        ("data:image/png;base64,$$$", "base64"),
        (url(b"plain text"), "not an image"),
        (url(image_bytes(format="TIFF")), "not an image"),
        (url(image_bytes((300, 300))[:120]), "damaged"),
        (url(claiming(8000, 8000)), "64000000 pixels; the limit is 50000000"),
        (url(claiming(100_000, 100_000)), "limit of 50000000"),
    ],
    ids=["url", "base64", "text", "tiff", "cut", "large", "bomb"],
)
def test_a_bad_image_is_refused(published, image, cause):
    with pytest.raises(RequestError, match=cause) as caught:
        published.plan({**request(), "images": [url(image_bytes()), image]})
    assert (caught.value.code, caught.value.field, caught.value.status) == ("bad_image", "images.1", 422)


def test_limits_are_checked_before_decoding(published, monkeypatch):
    monkeypatch.delattr(images.Attachment, "decode")
    with pytest.raises(RequestError, match="33 images; the limit is 32"):
        published.plan(with_images(*[image_bytes()] * 33))
    with pytest.raises(RequestError, match="limit is 32768"):
        published.plan(with_images(image_bytes(), state=" the" * 33_000))


def multipart(client, body, **parts):
    files = {"request": (None, json.dumps(body), "application/json")} if body else {}
    built = client.build_request(
        "POST", "/v1/systemone", files=files | {name: (name, data) for name, data in parts.items()}
    )
    headers = {"content-type": built.headers["content-type"], "content-encoding": "zstd"}
    return client.post("/v1/systemone", content=zstd.compress(built.read()), headers=headers)


def test_assets_are_images_whatever_their_placeholder(published, make_client):
    data = image_bytes()
    expected = published.score(with_images(data, state={"photo": "See (image 1)."}))
    inline = {"<x>": {"format": "png", "data_base64": base64.b64encode(data).decode()}}
    assert_same(published.score({**request({"photo": "See <x>."}), "assets": inline}), expected)
    body = {**request({"photo": "See <image:0f>."}), "assets": {"<image:0f>": {"type": "image", "part": "a"}}}
    assert_same(multipart(make_client(published), body, a=data).json(), expected)


def test_parts_and_assets_must_match(published, make_client):
    client, body = make_client(published), {**request(), "assets": {"<x>": {"type": "image", "part": "a"}}}
    unclosed = client.post(
        "/v1/systemone", content=b"nonsense", headers={"content-type": "multipart/form-data; boundary=b"}
    )
    for response, cause in (
        (multipart(client, body, b=b"."), "no part 'a'"),
        (multipart(client, body, a=b".", b=b"."), "No asset names the part 'b'"),
        (multipart(client, None, a=b"."), "part named request"),
        (unclosed, "multipart body"),
    ):
        assert response.status_code == 422
        assert cause in response.json()["error"]["message"]
