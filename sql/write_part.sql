copy (
$rows
) to $path (format parquet, row_group_size 65536 $options)
