from hip_exporter.examining.survey import Survey as Survey
