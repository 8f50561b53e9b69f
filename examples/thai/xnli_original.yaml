name: xnli_th_original
task: classify
model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2  # or monsoon-nlp/bert-base-thai
text: [premise, hypothesis]

sources:
  translated: ${TEXTMILL_DATA}/xnli/original_layout_head/multinli.train.th.tsv
  dev: ${TEXTMILL_DATA}/xnli/original_layout_head/xnli.dev.tsv
  test: ${TEXTMILL_DATA}/xnli/original_layout_head/xnli.test.tsv

train:
  # The translation has one space between words, and three where Thai itself has one.
  from: |
    select
      regexp_replace(premise, ' ( ?) *', '\1', 'g') as premise,
      regexp_replace(hypo, ' ( ?) *', '\1', 'g') as hypothesis,
      replace(label, 'contradictory', 'contradiction') as label
    from translated
  validation: select sentence1 as premise, sentence2 as hypothesis, gold_label as label from dev where language = 'th'
  test: select sentence1 as premise, sentence2 as hypothesis, gold_label as label from test where language = 'th'

score:
  from: from test where language = 'th'
  text: [sentence1, sentence2]
