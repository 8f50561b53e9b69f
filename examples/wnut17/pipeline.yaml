name: wnut17
task: tag
model: sentence-transformers/all-MiniLM-L6-v2

sources:
  train: ${TEXTMILL_DATA}/wnut17/wnut17train.conll
  dev: ${TEXTMILL_DATA}/wnut17/emerging.dev.conll
  test: {path: "${TEXTMILL_DATA}/wnut17/emerging.test.annotated", format: conll}

train: {from: train, validation: dev, test: test}

score:
  from: test
