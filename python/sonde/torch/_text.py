"""What a tokenizer knows: the text of prompts, the bytes of tokens, and the special tokens."""

import collections
import functools
import itertools
import re
from typing import Any, NamedTuple

# A prompt is generated from soon after it is tokenized, though a server may have many waiting.
_CALLS_KEPT = 64
# More in one call are a data set, which is not to be kept in memory.
_MOST_TEXTS = 512

# Byte-level BPE writes a printable byte as itself, and the others in order from U+0100.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + index): byte for index, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")


class Vocabulary:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self._added = {token: str(text) for token, text in tokenizer.added_tokens_decoder.items()}
        self._is_byte_level = self._joins(["Ã", "©"], "é")
        # As ByT5's, where each piece is one byte in Latin-1.
        self._is_bytes = self._is_byte_level and not self._joins(["Ġ"], " ")

    def _joins(self, pieces: list[str], text: str) -> bool:
        try:
            return bool(self.tokenizer.convert_tokens_to_string(pieces) == text)
        except (KeyError, ValueError, TypeError):
            return False

    def bytes_of(self, token: int) -> bytes:
        """decode() would give U+FFFD for part of a character, and drop a leading space."""
        if token in self._added:
            return self._added[token].encode()
        try:
            piece = self.tokenizer.convert_ids_to_tokens(token) or ""
        except (IndexError, OverflowError):
            return b""
        if self._is_bytes:
            return piece.encode("latin-1")
        if self._is_byte_level and all(character in _BYTE_OF for character in piece):
            return bytes(_BYTE_OF[character] for character in piece)
        if match := _BYTE_TOKEN.fullmatch(piece):
            return bytes.fromhex(match[1])
        text: str = self.tokenizer.convert_tokens_to_string(["a", piece])
        return text.removeprefix("a").encode()

    def text_of(self, tokens: list[int]) -> bytes:
        return b"".join(map(self.bytes_of, tokens))

    def _tokens_of(self, text: str) -> list[int]:
        """encode() would turn a fast tokenizer's padding and truncation off, for all its users."""
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        if backend is None:
            return list(self.tokenizer.encode(text))
        encoding = backend.encode(text)
        return list(itertools.compress(encoding.ids, encoding.attention_mask))

    def bos_token(self) -> int | None:
        """Only if every prompt gets it, from the tokenizer and from its chat template alike."""
        tokenizer = self.tokenizer
        bos: int | None = tokenizer.bos_token_id
        if bos is None or self._tokens_of("a")[:1] != [bos]:
            return None
        template = str(tokenizer.chat_template or "bos_token")
        return bos if "bos_token" in template or tokenizer.bos_token in template else None

    def unknown_token(self) -> int | None:
        """Only if it means nothing else. A vocabulary of bytes lacks no text, so there it does."""
        roles = ("bos", "eos", "pad", "sep")
        others = [getattr(self.tokenizer, f"{role}_token_id", None) for role in roles]
        unknown: int | None = self.tokenizer.unk_token_id
        return None if self._is_byte_level or unknown in others else unknown


class _Call:
    def __init__(self, tokenizer: Any, texts: list[str], ids: Any, mask: Any) -> None:
        self.tokenizer = tokenizer
        self._texts, self._ids, self._mask = texts, ids, mask

    @functools.cached_property
    def texts(self) -> dict[tuple[int, ...], str]:
        """By their tokens, without padding."""
        rows = _rows_of(self._ids)
        masks = [[1] * len(row) for row in rows] if self._mask is None else _rows_of(self._mask)
        keys = (tuple(itertools.compress(*pair)) for pair in zip(rows, masks, strict=False))
        return dict(zip(keys, self._texts, strict=False)) if len(rows) == len(self._texts) else {}


class Prompt(NamedTuple):
    tokenizer: Any
    text: str


def _rows_of(values: Any) -> list[list[int]]:
    rows = values.tolist() if hasattr(values, "tolist") else list(values)
    return [rows] if rows and isinstance(rows[0], int) else [list(row) for row in rows]


class Prompts:
    """The latest calls of tokenizers, since generate() is given only the ids."""

    def __init__(self) -> None:
        self._calls: collections.deque[_Call] = collections.deque(maxlen=_CALLS_KEPT)

    def remember(self, tokenizer: Any, text: object, encoding: Any) -> None:
        texts: list[Any] = list(text) if isinstance(text, list | tuple) else [text]
        ids, mask = encoding, None
        if hasattr(encoding, "get"):
            ids, mask = encoding.get("input_ids"), encoding.get("attention_mask")
        if (
            ids is not None
            and len(texts) <= _MOST_TEXTS
            and all(isinstance(text, str) for text in texts)
        ):
            self._calls.append(_Call(tokenizer, texts, ids, mask))

    def forget(self) -> None:
        self._calls.clear()

    def find(self, wanted: list[list[int]]) -> list[Prompt | None]:
        """The latest text that gave each row of tokens."""
        latest_first = list(reversed(self._calls.copy()))

        def prompt_of(key: tuple[int, ...]) -> Prompt | None:
            calls = (call for call in latest_first if key and key in call.texts)
            return next((Prompt(call.tokenizer, call.texts[key]) for call in calls), None)

        return [prompt_of(tuple(tokens)) for tokens in wanted]

    def tokenizer_from(self, source: str) -> Any:
        """The latest that was loaded from the same place as a model."""
        latest_first = (call.tokenizer for call in reversed(self._calls.copy()))
        return next((one for one in latest_first if source and one.name_or_path == source), None)
