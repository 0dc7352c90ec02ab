-- A search by node looks up the nodes of each job, and the names that a node has had.
CREATE INDEX audit_of_job ON audit (subject, id) WHERE action = 'job';
CREATE INDEX audit_of_name ON audit (subject) WHERE action IN ('enrol', 'rename', 'revoke', 'forget');
