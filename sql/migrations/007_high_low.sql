-- Prices gain the range of their bar.
alter table price_revisions add column high_low double;
