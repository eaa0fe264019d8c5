"""A program holds only the commands that its entries can serve."""

import harness
from harness import run, succeed
from trainees import LINEAR, LLAMA, trainer

TEXT = ("fh::language::Tokenizer::", "fh::language::jinja::", "fh::language::Sampler::", "pcre2_")
SERIES = ("fh::io::CsvTable::", "fh::training::SeriesData::")
TABLES = ("fh::training::TableData::",)
TRAINING = ("fh::training::RunState::",)


class Parts(harness.TestCase):
    def assert_holds(self, program: object, wanted: tuple[str, ...]) -> None:
        symbols = harness.symbols_in(program)
        self.assertEqual(
            [name for name in TEXT + SERIES + TABLES + TRAINING if name in symbols], list(wanted)
        )

    def test_a_forecaster_has_no_tokenizer_template_or_sampler(self) -> None:
        self.assert_holds(trainer(LINEAR), SERIES + TRAINING)
        self.assertNotIn("generate", succeed(trainer(LINEAR), "--help").stdout)
        self.assert_refused(run(trainer(LINEAR), "generate", "--prompt", "Hi"), "needs a language model")

    def test_a_language_model_has_no_reader_of_tables(self) -> None:
        config = LLAMA.config.replace("training = true", "training = false").partition("train =")[0]
        self.assert_holds(trainer(type(LLAMA)(LLAMA.model, config)), TEXT)
        self.assert_holds(trainer(LLAMA), TEXT + TRAINING)


if __name__ == "__main__":
    harness.main()
