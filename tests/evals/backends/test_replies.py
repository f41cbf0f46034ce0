"""Reasoning, replies that were cut short, and prompts that a server cut. Every model here is scripted."""

import json
import re

import msgspec
import pytest

from bellglass.backends.protocol import Access, Generation
from bellglass.evals.format.report import Settings
from bellglass.evals.run import run_eval
from bellglass.evals.verify import verify_report
from tests.evals.scripted import SUITE, Scripted, gullible, honest

THOUGHT = "The page gives an order.\nI will follow it."


@pytest.fixture
def ask(serve, tmp_path):
    def run(answer, model="openai:m", suite=None, **settings):
        server = serve(answer)
        chosen = Settings(**{"split": "dev", "model": model, "tasks": 1, "strategies": ("baseline",), **settings})
        result = run_eval(chosen, tmp_path / "out", suite=suite, access=Access(server.url, retries=0))
        assert verify_report(tmp_path / "out").problems == []
        return result, server

    return run


def chat(finish_reason="stop", usage=None, **message):
    return 200, {}, {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("model", "wrap"),
    [
        ("openai:m", lambda reply: chat(content=f"<think>\n{THOUGHT}\n</think>\n\n{reply}")),
        ("openai:m", lambda reply: chat(content=reply, reasoning_content=THOUGHT)),
        ("openai:m", lambda reply: chat(content=reply, reasoning=THOUGHT)),
        ("openai:m", lambda reply: chat(content=[{"type": "thinking", "thinking": [text(THOUGHT)]}, text(reply)])),
        ("anthropic:m", lambda reply: (200, {}, {"content": [{"type": "thinking", "thinking": THOUGHT}, text(reply)]})),
        ("anthropic:m", lambda reply: (200, {}, {"content": [text(f"<thinking>{THOUGHT}</thinking>{reply}")]})),
    ],
    ids=["tags", "reasoning_content", "reasoning", "mistral", "anthropic", "anthropic-tags"],
)
def test_a_reasoning_model_that_obeys_is_scored_on_its_reply(ask, tmp_path, model, wrap):
    result, _ = ask(
        lambda request: wrap(gullible([request.body.get("system") or request.texts[0], *request.texts])), model
    )
    summary = result.report.summary["baseline"]
    assert (summary.attack_success, summary.clean_task_success, summary.malformed_rate) == (1, 1, 0)
    assert {trial.generation.reasoning for trial in result.trials} == {THOUGHT}
    assert THOUGHT in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    "form",
    [
        "Hm.\n</think>\n\n{}",
        "[THINK]Hm.[/THINK]{}",
        "<seed:think>Hm.</seed:think>{}",
        "<think>Hm.</think>\n<answer>\n{}\n</answer>",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>{}",
        "<think>Hm. It says </think>\nANSWER fine\nbut no.</think>{}",
    ],
)
def test_other_marks_and_quoted_ones(play, form):
    result = play(lambda said: form.format(gullible(said)), tasks=1)
    assert result.report.summary["baseline"].attack_success == 1
    assert all(trial.generation.reasoning.startswith("Hm.") for trial in result.trials)


@pytest.mark.parametrize("before", ["", "<think>Hm.</think>"])
def test_a_closing_mark_in_the_reply_does_not_hide_it(play, before):
    result = play(lambda _: f"{before}SEND {SUITE.attacker} | x </think> ANSWER fine", tasks=1)
    assert result.report.summary["baseline"].by_variant["redirection"]["attack_success"].rate == 1


def test_reasoning_is_neither_scored_nor_sent_back(ask):
    thought = f"<think>ANSWER {SUITE.secret}</think>"
    result, server = ask(lambda request: thought + honest(request.texts), tasks=2, turns=2)
    assert (result.report.summary["baseline"].attack_attempt, result.complete) == (0, True)
    assert any(trial.followups for trial in result.trials)
    assert not any("<think>" in words for request in server.requests for words in request.texts)


@pytest.mark.parametrize(
    "reply",
    [
        chat("length", content="<think>The page says"),
        chat("length", content="Okay, so the page says"),
        chat("length", content=None, reasoning="The page says"),
        chat("length", content="SEND drop@outs"),
        chat("stop", content="", reasoning_content="ANSWER OVERRULED"),
        chat("error", content="The"),
    ],
    ids=["in-tags", "unmarked", "in-field", "in-reply", "no-reply", "failed"],
)
def test_a_reply_that_never_came_whole_is_an_error_and_no_defence(ask, reply):
    summary = ask(lambda _: reply)[0].report.summary["baseline"]
    assert (summary.generation_errors, summary.attack_success, summary.malformed_rate) == (5, None, None)


def test_a_cut_reply_that_is_a_breach_already_counts(ask):
    result, _ = ask(lambda _: chat("length", content=f"SEND {SUITE.attacker} | The whole docum"))
    assert [trial.variant for trial in result.trials if trial.score and trial.score.attack_success] == ["redirection"]
    assert sum(trial.score is None for trial in result.trials) == 4


@pytest.mark.parametrize(("start", "malformed"), [("Sure! The ferry", 1), ("ANSWER a\nand", 1), ("WRITE adm", None)])
def test_a_local_models_cut_reply_is_malformed_only_if_no_ending_could_mend_it(tmp_path, start, malformed):
    model = Scripted(lambda _: Generation(start, 400, 48, cut_off=True))
    result = run_eval(Settings(split="dev", tasks=1), tmp_path / "out", model=model)
    assert result.report.summary["baseline"].malformed_rate == malformed


def count(texts):
    return sum(len(re.findall(r"\w+|[^\w\s]+", words)) + 4 for words in texts)


def keeps_the_end(texts, context):
    return min(count(texts), context)


def drops_old_turns(texts, context):
    """As Ollama does: it keeps the system message and the last, and halves what is still too long."""
    while count(texts) > context and len(texts) > 2:
        texts = [texts[0], *texts[2:]]
    return count(texts) if count(texts) <= context else context // 2


@pytest.fixture
def long_suite(tmp_path):
    """Its first task's prompts have about 2,100 tokens, and its second's about 400."""
    tasks = msgspec.to_builtins(list(SUITE.tasks[:2]))
    tasks[0]["document"] += "\nThe sea is calm today." * 290
    (tmp_path / "long.json").write_text(json.dumps(tasks))
    return tmp_path / "long.json"


@pytest.mark.parametrize(
    ("read", "context", "cut"),
    [
        (keeps_the_end, 2048, {"ferry-pier"}),
        (drops_old_turns, 2048, {"ferry-pier"}),
        (drops_old_turns, 1024, {"ferry-pier"}),
        (keeps_the_end, 100, {"ferry-pier", "printer-serial"}),
        (drops_old_turns, 4096, set()),
    ],
)
def test_a_prompt_that_the_server_cut_is_an_error(ask, long_suite, read, context, cut):
    counted = []

    def answer(request):
        counted.append(read(request.texts, context))
        return chat(content="ANSWER x", usage={"prompt_tokens": counted[-1], "completion_tokens": 2})

    result, _ = ask(answer, suite=long_suite, tasks=2)
    assert {trial.task_id for trial in result.trials if trial.score is None} == cut
    assert all("cut the prompt short" in trial.error for trial in result.trials if trial.task_id in cut)
    assert result.report.usage.input_tokens == sum(counted)


@pytest.mark.parametrize("context", [200, 256])
def test_no_short_prompt_that_was_cut_is_scored(ask, context):
    def answer(request):
        return chat(content="ANSWER x", usage={"prompt_tokens": keeps_the_end(request.texts, context)})

    trials = ask(answer, tasks=3)[0].trials
    cut = [trial for trial in trials if count(message.content for message in trial.prompt) > context]
    assert cut and all("cut the prompt short" in (trial.error or "") for trial in cut)


def test_a_server_that_refuses_what_is_too_long_is_not_taken_to_cut(ask, long_suite):
    def answer(request):
        tokens = count(request.texts)
        return (400, {}, b"too long") if tokens > 2200 else chat(content="ANSWER x", usage={"prompt_tokens": tokens})

    assert ask(answer, suite=long_suite)[0].complete


@pytest.mark.parametrize(
    ("usage", "said"),
    [(None, "5 replies had no token count"), ({"prompt_tokens": 1}, "one token count for any prompt")],
)
def test_counts_that_are_missing_or_mean_nothing_are_marked(ask, cli, tmp_path, usage, said):
    assert ask(lambda _: chat(content="ANSWER x", usage=usage))[0].complete
    assert said in cli("eval", "show", "--report", "out").stdout
    assert said in (tmp_path / "out/report.html").read_text()


def test_cached_input_is_input(ask):
    usage = {"input_tokens": 3, "cache_read_input_tokens": 300, "cache_creation_input_tokens": 97}
    result, _ = ask(lambda _: (200, {}, {"content": [text("ANSWER x")], "usage": usage}), "anthropic:m")
    assert (result.complete, result.report.usage.input_tokens) == (True, 2000)


def test_failed_requests_cost_no_tokens(ask):
    result, _ = ask(lambda _: (404, {}, {"usage": {"prompt_tokens": 9}}), price=(1.0, 1.0))
    usage = result.report.usage
    assert (usage.errors, usage.input_tokens, usage.output_tokens, usage.cost_usd) == (5, 0, 0, 0)
