select $texts from (select distinct $texts from $rows) order by md5(concat($texts)) limit $limit
