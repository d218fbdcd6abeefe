"""Plays the kubelet and the Job controller, for an API server on which no pod runs."""

from e2e.local.api import path_of
from e2e.local.manifests import kubeconfig


def kubeconfig_of(plane, workload):
    """Returns a kubeconfig that signs in as the pods of that Job or Deployment do."""
    account = workload["metadata"]["namespace"], workload["spec"]["template"]["spec"]["serviceAccountName"]
    issued = plane.api.request("POST", path_of("ServiceAccount", *account, "token"), {"spec": {}})
    return kubeconfig(plane.server, plane.ca, issued["status"]["token"])


def end_job(api, job, exit_code):
    """Writes the status that the Job controller would write once the pods have exited with that code."""
    created = job["metadata"]["creationTimestamp"]
    if exit_code:
        (rule,) = job["spec"]["podFailurePolicy"]["rules"]
        reason = "PodFailurePolicy" if exit_code in rule["onExitCodes"]["values"] else "BackoffLimitExceeded"
        status, types = {"failed": 1}, ("FailureTarget", "Failed")
    else:
        reason = "CompletionsReached"
        status, types = {"succeeded": 1, "completionTime": created}, ("SuccessCriteriaMet", "Complete")
    conditions = [{"type": one, "status": "True", "reason": reason} for one in types]
    status |= {"startTime": created, "conditions": conditions}
    api.patch("Job", job["metadata"]["namespace"], job["metadata"]["name"], {"status": status}, "status")
