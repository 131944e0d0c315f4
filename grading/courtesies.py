"""Recognises the words of a sentence that claim nothing: greetings, offers of help, and asides such as "However,".

To pass over a fact is worse than to check a greeting. So these are set phrases, and a phrase's free part may hold no
number and no word that could make a statement of it. Whatever they do not match is checked.
"""

import re

# The commonest verbs of a statement.
VERBS = (
    r"is|are|was|were|has|have|had|will|must|can|cannot|may|should|does|do|did|\w+n't|\w+'(?:re|ll|ve)|it's"
    r"|costs|includes|covers|requires|takes|gets|offers|needs|opens|closes|expires|lasts|says|states|shows"
)
_TELLING = r"free|included|complimentary|discount\w*|guaranteed|unlimited|because|since|although|but|now|already"
_LETTERS = r"[^\W\d_](?:[^\W\d_]|['-])*"
_WORD = rf"(?!(?:{VERBS}|{_TELLING}|that|which|who|and|as|so)\b){_LETTERS}\b"
_TOPIC = rf"{_WORD}(?: {_WORD}){{0,6}}"
_SUPPOSED = (
    rf"(?: (?!(?:{_TELLING}|(?:and|so) (?:we|i))\b){_LETTERS}\b){{1,24}}"  # What is only asked about or supposed.
)
_NAME = r"(?:(?:mr|mrs|ms|dr)\.? )?(?-i:[A-Z])[^\W\d_]+(?: (?-i:[A-Z])[^\W\d_]+){0,2}"
_I_AM = r"(?:(?:i'm|i am|we're|we are|i'd be|i would be|i'll be|we'd be) )?(?:(?:so|very|really|always|more than) )?"
_TALK = (
    r"have|need|want|like|require|would|to|know|is|are|any|anything|something|else|more|other|further|additional|a"
    r"|specific|follow-up|questions?|queries|concerns|help|assistance|information|details|clarification|or|i|can|do"
    r"|assist|you|for|with|unclear|still|just|me"
)
_IF_NEEDED = rf"(?:if|should|whenever) (?:you|you'd|there|there's|anything|i)(?: (?:{_TALK})\b){{1,12}}"
_ABOUT = rf"(?: (?:about|with|on|regarding) {_TOPIC})?"
_ASK = r"(?:ask(?: me| away)?|reach out(?: to (?:me|us))?|contact (?:me|us)|get in touch|let (?:me|us) know)"

# What an answer calls its context.
SOURCE = (
    r"(?:(?:the|these|this|those|your|my|our|any of the) )?"
    r"(?:(?:provided|given|available|retrieved|supplied|attached|above|current) )?"
    r"(?:context|documents?|docs|documentation|passages?|sources?|texts?|information|articles?|excerpts?|materials?"
    r"|search results|knowledge base)"
    r"(?: (?:provided|given|available(?: to me)?|above|i have(?: access to)?|you (?:provided|gave me|shared)))?"
)

_COURTESIES = (
    r"(?:hi|hello|hey|greetings|welcome(?: back)?|good (?:morning|afternoon|evening|day)|hallo|hola|bonjour|guten tag)"
    rf"(?: there| again| everyone| all|,? {_NAME}(?=[,!]| ?$))?",
    rf"dear (?:customer|{_NAME})|welcome to {_NAME}",
    r"(?:(?:that's|that is|this is|what) )?(?:an? )?(?:(?:really|very) )?"
    r"(?:great|good|excellent|interesting|important|fair|thoughtful) (?:question|point|news)",
    r"(?:many )?(?:thanks|thank you)(?: so much| very much| again)?(?: for (?:"
    r"(?:asking|reaching out|getting in touch|contacting|writing|waiting|choosing|sharing|checking|letting|bringing)"
    rf"(?: that| {_TOPIC})?|(?:your|the) (?:\w+ )?(?:question|message|e-?mail|patience|interest|[ei]nquiry|query"
    rf"|understanding|feedback|time|details|clarification)(?: (?:about|in|on) {_TOPIC})?))?(?:, {_NAME}(?=[.!]))?",
    rf"{_I_AM}sorry(?: to hear(?: that| about {_TOPIC}|(?: that)? you(?:'re| are) having {_TOPIC})| about that)?",
    rf"(?:{_I_AM}sorry|(?:i|we) (?:sincerely )?apologi[sz]e|(?:my |our )?apologies)"
    r"(?: for (?:the|any) (?:inconvenience|confusion|trouble|delay|wait|mistake|misunderstanding)"
    r"(?: (?:this|that) (?:may have |has )?caused| caused)?)?",
    r"i (?:completely )?understand(?: your (?:concern|frustration|question)s?"
    r"| how \w+ (?:this|that|it) (?:is|(?:must|can|may) be))?",
    rf"(?:i|we) (?:really )?(?:appreciate|value) (?:your {_WORD}|it|that|you (?:asking|reaching out))",
    rf"congratulations(?: on your (?:new )?{_WORD})?|that's (?:it|all(?: there is to it)?)|(?:and )?you're all set"
    r"|(?:what an? \w+|good|great|nice) (?:idea|thinking|choice)|let's (?:dive in|get started|begin)",
    r"it(?:'s| was| is| has been) (?:a|my) pleasure(?: (?:to help|helping|chatting with|talking to) you)?",
    rf"wish(?:ing)? you (?:an? {_WORD} {_WORD}|luck|all the best)|(?:(?:i|we) )?hope you feel better(?: soon)?"
    r"|get well soon|stay (?:safe|warm|well)(?: out there)?",
    rf"i(?:'m| am) (?:always )?(?:here|around)(?: for you| {_IF_NEEDED}| for anything else(?: you need)?)",
    r"that (?:sounds|must be) (?:\w+ )?(?:frustrating|annoying|stressful|difficult|exciting|great)",
    rf"{_I_AM}(?:happy|glad|pleased|here) (?:to|i could) (?:help|assist|explain|clarify|be of help)(?: you)?"
    rf"(?: out| further| with that)?{_ABOUT}(?: {_IF_NEEDED})?|{_I_AM}glad you asked",
    rf"i can (?:certainly |definitely )?(?:help|assist)(?: you)?(?: with that)?{_ABOUT}",
    r"(?:let me|let's|i'll) (?:check|explain|clarify|see|help|take a look|look into|break|walk you through)"
    r"(?: (?:it|this|that|down|you|for|with)\b){0,4}",
    r"you're (?:very )?welcome|you are welcome|my pleasure|no problem(?: at all)?|no worries|don't worry|got it"
    r"|understood|ok(?:ay)?|alright|great(?=!)|perfect(?=!)|danke|vielen dank|gerne?|gracias|merci",
    r"(?:(?:i|we) )?hope(?:fully)? (?:that )?(?:this|that|it|these)"
    r"(?: (?:information|answer|explanation|summary|steps))?"
    r" (?:helps?(?: you)?|(?:is|was) (?:helpful|useful|clear)|answers your question|clarifies(?: things| it)?"
    r"|clears (?:things|it) up|makes sense)",
    rf"(?:please |just )?(?:let (?:me|us) know|tell me) (?:if|whether|what|which|how|when){_SUPPOSED}",
    rf"(?:please |just )?(?:(?:feel free|(?:don't|do not) hesitate) to )?{_ASK}"
    rf"(?: (?:again|any ?time|(?:with )?(?:any |more |other |further )+questions))?(?: {_IF_NEEDED}{_ABOUT})?",
    _IF_NEEDED + _ABOUT,
    r"(?:(?:i|we) hope you )?(?:have an? (?:great|good|nice|lovely|wonderful|pleasant|safe|fantastic) "
    rf"(?:rest of your )?{_WORD}|enjoy(?: (?:your|the) (?:new )?{_WORD}(?: with us)?)?)",
    rf"(?:good|best of) luck{_ABOUT}|happy \w+ing|take care|safe travels|have fun|bon app[eé]tit|(?:good)?bye"
    r"|see you (?:soon|there)|we look forward to (?:seeing|welcoming|hearing from) you(?: soon)?",
    rf"(?:(?:best|kind|warm) (?:regards|wishes)|regards|sincerely|cheers|all the best)(?:, (?:the |your )?{_NAME}"
    r"(?: team)?(?=\.?$))?",
    r"(?!.*\b(?:you know(?! (?:what|which|whe|how|your))|aware|reali[sz]e|told you))"
    r"(?:would|do|does|did|shall|should|can|could|may|is|are|have|what|which|how|why|when|where|who|anything|need|want)"
    rf"(?:'s)?{_SUPPOSED}(?=\?)",
)
_ASSENT = r"sure(?: thing)?|certainly|of course|absolutely|definitely"
_ASIDES = (
    rf"(?:according to|based on|from|per|as (?:stated|mentioned|described|noted) in) {SOURCE}"
    r"|as an ai(?: language model| assistant)?|unfortunately|however|also|additionally|in addition|furthermore"
    r"|moreover|overall|in (?:short|summary|conclusion)|to (?:sum up|summari[sz]e)|well|so|actually|finally"
)
_OPENERS = (
    rf"i'm afraid(?: that)?|(?:please )?note that|keep in mind that|(?:according to|based on) {SOURCE}(?= the\b)"
    rf"|{SOURCE} (?:says?|states?|mentions?|indicates?|notes?|explains?|shows?) that"
)
_BREAK = r"(?:\W*$|\s*[,.!?:;\u2013\u2014][^\w$\u20ac\u00a3-]*(?:(?:but|and) )?| - )"
_PHRASE = "|".join((*_COURTESIES, _ASSENT))
_AT_START = re.compile(
    rf"\W{{0,9}}?(?:(?:{_PHRASE})(?:{_BREAK}| and )|(?:{_ASIDES})[,:] |(?:{_OPENERS}) )", re.IGNORECASE
)
_AT_END = re.compile(
    rf"(?:[,;]| -| ?[\u2013\u2014]) ?(?:(?:but|and|so) )?"
    rf"(?:(?=let |feel |i |hope|enjoy|have |please |thank)(?:{_PHRASE})|according to {SOURCE})\W*$",
    re.IGNORECASE,
)
_REFERS_ON = re.compile(
    r"(?:for more (?:information|details),? )?(?:please |you (?:may|might|could|can) (?:want to |wish to |try )?"
    r"|i(?:'d| would)? (?:recommend|suggest) (?:that )?(?:you )?)"
    rf"(?:contact|check|consult|ask|reach|refer|visit|look)(?:ing)? {_TOPIC}(?: (?:for|to) {_TOPIC})?\W*",
    re.IGNORECASE,
)
_ASSENTS = re.compile(rf"\W*(?:{_ASSENT})\W*", re.IGNORECASE)


def substance(text: str) -> str:
    """A plain sentence without the courtesies and asides at its two ends. It is empty if nothing else is there."""
    if not any(map(str.isalnum, text := text.replace("\u2019", "'"))):
        return ""
    while found := _AT_START.match(text):
        text = text[found.end() :]
    text = _AT_END.sub(".", text)
    return text if any(map(str.isalnum, text)) else ""


def assents(text: str) -> bool:
    """Whether the text is a word such as "Certainly", which after a yes-or-no question means yes."""
    return bool(_ASSENTS.fullmatch(text))


def refers_on(text: str) -> bool:
    """Whether the text only suggests asking elsewhere, as an answer does that has found nothing."""
    return bool(_REFERS_ON.fullmatch(text))
