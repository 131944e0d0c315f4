from tests.training.conftest import fixed, label_model, label_questions, place  # noqa: F401
