-- Old records that a later export repeats.
create or replace table _superseded (_order bigint);

-- New records that take over the precedence of an equal old one.
create or replace table _ranks (_order bigint, _rank bigint);
