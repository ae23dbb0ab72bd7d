-- Takes back a stream's latest checkpoint, which went on from the date `since`.
update checkpoints set current = false where checkpoint = getvariable('checkpoint');

delete from scores where checkpoint = getvariable('checkpoint');

delete from offset_tables where checkpoint = getvariable('checkpoint');

delete from rolling_coverage
where model = getvariable('model') and horizon = getvariable('horizon')
    and as_of > getvariable('since');

delete from events
where model = getvariable('model') and horizon = getvariable('horizon')
    and as_of > getvariable('since') and (kind = 'refit' or not delivered);
