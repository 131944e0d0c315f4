// The example buttons' drafts. Their questions are written as a request has them.

const HANDBOOK = `Members' handbook of the Mill Lane workshop

Opening hours. The workshop is open from nine in the morning until eight in the evening on weekdays, and from ten until four on Saturdays. It is closed on Sundays and public holidays. Members let themselves in with their card, and sign the book by the door.

Membership. A year's membership costs 180 pounds, and may be paid monthly. Students pay half. New members take a safety course of two hours before they use any machine. The course runs on the first Tuesday of each month.

Benches and storage. Benches cannot be booked, but one is nearly always free before noon. Clear yours when you leave, and sweep the floor around it. Each member has one shelf for work in progress. Anything left elsewhere for a fortnight goes into the offcuts bin, from which everybody may help themselves.

Machines. The table saw, the planer and the lathe each need an induction of their own. Never run a machine when you are alone in the building. Switch on the dust extractor first, and leave it running for a minute afterwards. Reclaimed timber must be checked with the metal detector before it goes near a blade.

Hand tools. Chisels, planes and saws hang on the north wall, each on its own outline. Sharpen what you have blunted. Hand tools may be borrowed overnight, but power tools must never leave the building. If something breaks, tie a red label to it and tell the duty manager. Nobody is charged for an honest accident.

Finishing. Paint, oil and varnish are used only in the finishing room, with its fan on. Oily rags can catch fire by themselves, so they go into the steel can with the lid. Spraying is not allowed anywhere on the site.

Guests and children. A member may bring one guest, who may watch but may not work. Children under sixteen are welcome on family Saturdays, which are announced on the notice board. Dogs wait in the yard.

Deliveries. Timber can be delivered to the side gate on weekday mornings. Put your name on every board. The workshop signs for parcels, but does not insure them.

Leaving. To end your membership, write to the treasurer a month ahead. Hand back your card and empty your shelf, and your deposit of 20 pounds is returned within a week.`;

export const EXAMPLES = {
  Routing: {
    state: "I was charged twice for one order. Please send my money back.",
    questions: {
      team: {
        type: "choice",
        instructions: "Which team should take this?",
        criteria: { shipping: "Late or lost parcels", billing: "Charges and refunds", account: "Passwords and logins" },
      },
      refund: { type: "noul", instructions: "Does the customer ask for a refund?" },
    },
  },
  Grading: {
    state: `{
  "question": "Which gas do plants take in for photosynthesis?",
  "reference": "Carbon dioxide",
  "answer": "They absorb carbon dioxide from the air."
}`,
    isJson: true,
    questions: {
      correct: {
        type: "noul",
        instructions: "Does the answer agree with the reference?",
        criteria: { true: "The answer is correct", false: "The answer is wrong" },
      },
    },
  },
  Rubric: {
    state: "Checkout has been down for every customer since this morning, and we are losing all of our orders.",
    questions: {
      severity: {
        type: "score",
        instructions: "How severe is the problem?",
        criteria: [
          "Cosmetic: everything still works",
          "A nuisance for some users",
          "Critical: the service is unusable",
        ],
      },
    },
  },
  "Long context": {
    state: HANDBOOK,
    evidence: true,
    questions: { borrow: { type: "noul", instructions: "May a member take a chisel home for the night?" } },
  },
  "RAG answer": {
    view: "grade",
    context:
      "The workshop is open from nine until eight on weekdays. It is closed on Sundays. " +
      "A year's membership costs 180 pounds, and students pay half. Hand tools may be borrowed overnight.",
    asked: "I am a student. What should I know before I join?",
    answer: "Happy to help! Students pay half. The workshop is closed on Sundays. Parking is free for members.",
  },
};
