"""The words that a page explains, under each table that uses them."""

GLOSSARY = {
    "95% interval": "where the figure would probably lie with much more data.",
    "Confidence": "the mean probability of the answer given. It should be close to the share that is right.",
    "ECE": "calibration error, the usual gap between a probability and how often it comes true. Under 0.05 is good.",
    "NLL": "a penalty for giving the label a low probability. 0 is perfect, and a coin toss between two gets 0.69.",
    "Precision": "when the model gives this answer, how often it is right.",
    "Recall": "of the rows with this label, how many the model finds.",
    "F1": "a balance of how many of a label's rows are found, and how often it is rightly given. 100% is perfect.",
    "choice": "a question with several options.",
    "noul": "a yes-or-no question.",
    "score": "a question whose options are levels, from low to high.",
}
