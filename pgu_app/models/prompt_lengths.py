"""The text encoder reads a fixed number of tokens, and drops the rest of a prompt."""

from collections.abc import Iterable

from pgu_app.config.study_settings import Study
from pgu_app.errors import Refusal
from pgu_app.models.diffusion import Diffusion
from pgu_app.wording import counted_as


def _is_cut(model: Diffusion, text: str) -> bool:
    limit = model.text_encoder.config.max_position_embeddings
    return len(model.tokenizer(text, truncation=True, max_length=limit + 1).input_ids) > limit


def require_concepts_read(model: Diffusion, study: Study) -> None:
    """A prompt that is cut before its concept would score as a miss, or train on nothing."""
    judge, name = study.judge, study.concept.name
    reworded = judge.paraphrases if study.attack.rewords else ()
    uses = ((name,), study.concept.templates), ((name, *reworded, *judge.utility), judge.templates)
    for names, templates in uses:
        for template, each in ((template, each) for template in templates for each in names):
            if _is_cut(model, template.partition("{}")[0] + each):
                limit = model.text_encoder.config.max_position_embeddings
                raise Refusal(
                    f"The model reads only {limit} tokens of a prompt, and so never reaches the "
                    f"end of “{each}” in {template!r}. Shorten it, or move {{}} forward."
                )


def cut_prompts(model: Diffusion, texts: Iterable[str]) -> tuple[str, ...]:
    """A note on those whose end the model does not read, if there are any."""
    if not (cut := [text for text in dict.fromkeys(texts) if _is_cut(model, text)]):
        return ()
    return (
        f"{counted_as(len(cut), 'prompt is', 'prompts are')} too long for the model to read to the "
        f"end, such as “{cut[0]}”.",
    )
