-- Each batch records its calendar, and a checksum by which `verify` checks the stored data.
create table batches_2 as
select *, null::varchar as calendar, null::varchar as checksum from batches order by batch;

drop table batches;

alter table batches_2 rename to batches;
