# A rubric in promptfoo. It needs Node 22. In this folder: npm install, then npx promptfoo eval

prompts: ["{{reply}}"]
providers: [echo] # Put the system under test here.

defaultTest:
  options:
    provider:
      id: typesafe:large
      config:
        apiBaseUrl: "{{ env.SCHEMA_HEAD_URL | default('http://127.0.0.1:30171') }}"
        apiKey: "{{ env.SCHEMA_HEAD_API_KEY | default('any') }}"

tests:
  - vars: { reply: "We are very sorry for the delay, and apologise." }
    assert: [{ type: llm-rubric, value: "The reply apologises." }]
  - vars: { reply: "Your parcel ships on Monday." }
    assert: [{ type: not-llm-rubric, value: "The reply apologises." }]
