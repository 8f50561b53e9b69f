select
    $stage as stage,
    $started_at::timestamptz as started_at,
    $seconds::double as seconds,
    $state as state,
    $rows_in::bigint as rows_in,
    $rows_computed::bigint as rows_computed,
    $message as message
