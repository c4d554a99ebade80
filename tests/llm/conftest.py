import pytest
import talkers

import pterun.llm


@pytest.fixture
def talker(tmp_path):
    """Makes a model that goes on through a text, in which no byte comes twice."""

    def make(text, context=64, **settings):
        talkers.write_tokenizer(tmp_path, **settings)
        table = talkers.following(talkers.tokens(text))
        return pterun.llm.load(talkers.write_model(tmp_path, table, context), tmp_path)

    return make
