// What the page opens with. An option is a name and a description; a score's names are its positions.

export const EXAMPLES = {
  Routing: {
    state: "I was charged twice for one order. Please send my money back.",
    questions: [
      {
        id: "team",
        type: "choice",
        instructions: "Which team should take this?",
        options: [
          ["shipping", "Late or lost parcels"],
          ["billing", "Charges and refunds"],
          ["account", "Passwords and logins"],
        ],
      },
      { id: "refund", type: "noul", instructions: "Does the customer ask for a refund?", options: [] },
    ],
  },
  Grading: {
    state: `{
  "question": "Which gas do plants take in for photosynthesis?",
  "reference": "Carbon dioxide",
  "answer": "They absorb carbon dioxide from the air."
}`,
    isJson: true,
    questions: [
      {
        id: "correct",
        type: "noul",
        instructions: "Does the answer agree with the reference?",
        options: [
          ["true", "The answer is correct"],
          ["false", "The answer is wrong"],
        ],
      },
    ],
  },
  Rubric: {
    state: "Checkout has been down for every customer since this morning, and we are losing all of our orders.",
    questions: [
      {
        id: "severity",
        type: "score",
        instructions: "How severe is the problem?",
        options: [
          ["0", "Cosmetic: everything still works"],
          ["1", "A nuisance for some users"],
          ["2", "Critical: the service is unusable"],
        ],
      },
    ],
  },
};
