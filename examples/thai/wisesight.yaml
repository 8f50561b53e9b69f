name: wisesight
task: classify
model: pipeline:thai_language  # Its tokenizer and its text preparation come with it.
text: texts
label: category
max_length: 64

sources:
  train: ${TEXTMILL_DATA}/wisesight/data.zip/data/train.jsonl
  valid: ${TEXTMILL_DATA}/wisesight/data.zip/data/valid.jsonl
  test: ${TEXTMILL_DATA}/wisesight/data.zip/data/test.jsonl

train: {from: train, validation: valid, test: test, epochs: 3, learning_rate: 5e-4}

score:
  from: test
