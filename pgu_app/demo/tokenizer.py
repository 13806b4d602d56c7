"""A CLIP tokenizer with one token for each word of the demo world. Other words are spelled out."""

import re
from collections.abc import Iterable
from itertools import pairwise

from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPTokenizer

CONTEXT = 24


def build_tokenizer(phrases: Iterable[str]) -> CLIPTokenizer:
    """Merges are listed by rule, since a trained BPE breaks its ties differently on each run."""
    merges: list[tuple[str, str]] = []
    for word in sorted(set(re.findall("[a-z]+", " ".join(phrases).lower()))):
        pieces = [*word[:-1], f"{word[-1]}</w>"]
        while len(pieces) > 1:
            pairs = list(pairwise(pieces))
            if not any(pair in merges for pair in pairs):
                merges.append(pairs[0])
            at = pairs.index(next(merge for merge in merges if merge in pairs))
            pieces[at : at + 2] = ["".join(pairs[at])]
    letters = sorted(ByteLevel.alphabet())
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), *map("".join, merges)]
    # CLIP pools at the highest id, so the end token comes last.
    tokens = [*dict.fromkeys(tokens), "<|startoftext|>", "<|endoftext|>"]
    vocab = {token: index for index, token in enumerate(tokens)}
    return CLIPTokenizer(vocab=vocab, merges=merges, model_max_length=CONTEXT)
