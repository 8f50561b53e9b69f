name: wisesight_random
task: classify
model: {layers: 2, width: 128, heads: 2}
tokenizer: pipeline:thai_language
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
