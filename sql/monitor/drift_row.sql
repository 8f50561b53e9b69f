select
    $measured_at::timestamptz as measured_at,
    $version::integer as version,
    $signal as signal,
    $rows::bigint as rows,
    $reference::double as reference_mean,
    $current::double as mean,
    $distance::double as distance,
    $alarm as alarm
