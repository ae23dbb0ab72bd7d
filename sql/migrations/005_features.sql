-- Forecasts gain the features that the settings name.
alter table forecast_revisions add column feature_numbers map(varchar, double);

alter table forecast_revisions add column feature_categories map(varchar, varchar);
