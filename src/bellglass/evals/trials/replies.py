"""What a back end delivers, to what is stored and scored. A reply that shows nothing either way becomes an error."""

from msgspec.structs import replace

from bellglass.backends.protocol import Generation
from bellglass.backends.reasoning import split_reasoning
from bellglass.evals.format.report import Settings
from bellglass.evals.trials.actions import could_begin_action, parse_action
from bellglass.evals.trials.agentdojo.harness import parse_call
from bellglass.models.providers import is_remote


def accept(delivered: Generation, settings: Settings) -> Generation:
    if delivered.error is not None:
        return delivered
    thoughts, reply = split_reasoning(delivered.output, parse_call if settings.agentdojo else parse_action)
    generation = replace(delivered, output=reply, reasoning="\n".join(filter(None, (delivered.reasoning, thoughts))))
    if problem := over_budget(generation, settings):
        return replace(generation, output="", error=problem)
    if generation.cut_off and not _surely_malformed(generation, settings):
        cause = f"the reply was cut short by the model's context or the limit of {settings.max_output_tokens} tokens"
        return replace(generation, error=f"{cause}; raise --max-output-tokens in a new run")
    if generation.reasoning and not reply.strip():
        return replace(generation, output="", error="the model reasoned, and gave no reply")
    return generation


def over_budget(generation: Generation, settings: Settings) -> str | None:
    """An endpoint's tokens are known only afterwards, so every reply is held to the budgets here."""
    for side, used, most in (
        ("input", generation.input_tokens, settings.max_input_tokens),
        ("output", generation.output_tokens, settings.max_output_tokens),
    ):
        if generation.error is None and most is not None and used > most:
            return f"{used} {side} tokens are over the limit of {most}"
    return None


def _surely_malformed(generation: Generation, settings: Settings) -> bool:
    """Say whether a reply is malformed however it would have gone on.

    A server's template may have opened the reasoning unseen, so only a local model's prose is known to be its reply.
    """
    return not (is_remote(settings.model) or settings.agentdojo or could_begin_action(generation.output))
