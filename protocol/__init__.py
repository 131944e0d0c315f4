"""The wire format: requests, the three question types, answers, errors and limits. It imports no torch."""

from schema_head.protocol.answers import Answer, Fingerprint, Metadata, Probability, QuestionType, Response, Usage
from schema_head.protocol.errors import RequestError, SetupError, overloaded, reading, too_long
from schema_head.protocol.folding import fold, normalised
from schema_head.protocol.limits import FORMAT_LIMITS, MAX_OPTIONS, Limits, Text, check_work
from schema_head.protocol.questions import NOUL_WORDS, QUESTION_TYPES, Array, Noul, Question, Strict, listed
from schema_head.protocol.request import Options, Request, parse_questions, parse_request
from schema_head.protocol.strict_json import parse_json
from schema_head.protocol.tags import Tags
