name: stsb
task: regress
model: sentence-transformers/all-MiniLM-L6-v2
text: [sentence1, sentence2]
label: score

sources:
  train:
    path: ${TEXTMILL_DATA}/stsb/sts-train.csv
    columns: &columns [genre, file, year, id, score, sentence1, sentence2, source1, source2]
  dev:
    path: ${TEXTMILL_DATA}/stsb/sts-dev.csv
    columns: *columns

train: {from: train, test: dev}

score:
  from: dev
