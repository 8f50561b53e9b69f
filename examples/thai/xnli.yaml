name: xnli_th
task: classify
model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2  # or monsoon-nlp/bert-base-thai
text: [premise, hypothesis]

sources:
  pairs: {path: "${TEXTMILL_DATA}/xnli/dev-th.tsv", columns: [premise, hypothesis, label]}

train:
  from: pairs
  split: {group: premise}

score:
  from: pairs
