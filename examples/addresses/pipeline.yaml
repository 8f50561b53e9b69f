name: addresses
task: embed
model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2  # or sonoisa/sentence-bert-base-ja-mean-tokens-v2
text: address

sources:
  typed: typed.csv
  known: known.csv

train:
  from: |
    with numbers as (
      -- Negatives come from an address's own fold, so a held-out one is never seen in any role.
      select [a, b, c] as n, md5_number(list_sort(n)::varchar) % 10 as fold
      from range(1, 20) chome(a), range(1, 20) ban(b), range(1, 20) gou(c)
      where list_sort(n) not in ([1, 2, 3], [1, 1, 3], [1, 1, 1])
    ),
    spelled as (
      select n, fold, unnest([
        format('{}丁目{}番{}号', kanji[1], n[2], n[3]),
        format('{}丁目{}番{}号', kanji[1], kanji[2], kanji[3]),
        format('{}丁目{}番{}号', n[1], n[2], n[3]),
        format('{}-{}-{}', n[1], n[2], n[3])
      ]) as text
      from (select *, [repeat('十', x // 10) || '一二三四五六七八九'[x % 10] for x in n] as kanji from numbers)
    ),
    near as (
      select a.n, b.n as other
      from numbers a join numbers b using (fold)
      where a.n <> b.n and (a.n[1] = b.n[1])::int + (a.n[2] = b.n[2])::int + (a.n[3] = b.n[3])::int
        = if(list_sort(a.n) = list_sort(b.n), 1, 2)
    ),
    triplets as (
      select a.fold, [a.text, p.text, o.text] as texts, md5_number(texts::varchar) as draw
      from near join spelled a using (n) join spelled p using (n) join spelled o on o.n = other
      where a.text <> p.text
      order by draw limit 8000
    )
    select fold, written[1] as anchor, written[2] as positive, written[3] as negative
    from (
      select fold, [
        ['東京都千代田区丸の内', '大阪府大阪市北区梅田', '北海道札幌市北区新琴似', '福岡県福岡市博多区住吉',
          '東京都新宿区西新宿', '愛知県名古屋市中区栄', '神奈川県横浜市西区高島', ''][(draw % 8)::int + 1]
        || if(md5(draw || text) < '5', translate(text, '0123456789-', '０１２３４５６７８９－'), text)
        for text in texts
      ] as written
      from triplets
    )
  split: {group: fold}
  epochs: 1

score:
  from: typed
  match: {against: known, top: 1}
