package cluster

var WorkflowID = workflowID
