"""The few fields of the GCS's protobuf messages that we read, by their numbers in Ray 2.40 to 2.61.

Ray's own generated modules would import all of Ray. On the wire, a map is a list of keys and values.
"""

from typing import Any

from google.protobuf import descriptor_pb2, message_factory

#: For each message, its fields as `number name type`. A star marks a list.
_SCHEMA = {
    "Status": "1 code int32, 2 message string",
    "Amount": "1 key string, 2 value double",
    "Text": "1 key string, 2 value string",
    "Time": "1 key int32, 2 value int64",
    "LabelRule": "1 key string, 2 operator int32, 3 values *string",
    "Selector": "1 rules *LabelRule",
    "Demand": "1 shape *Amount, 2 ready uint64, 3 infeasible uint64, 4 backlog int64, 5 selectors *Selector",
    "Demands": "1 items *Demand",
    "Bundle": "2 resources *Amount, 3 node_id bytes, 4 selector *Text",
    "Group": "2 name string, 3 bundles *Bundle, 4 strategy int32, 5 state int32, 6 job_id bytes, "
    "16 placed_ms int64",
    "Groups": "1 items *Group",
    "NodeUsage": "1 id bytes, 2 available *Amount, 4 total *Amount, 9 ip string, 16 draining bool",
    "Usage": "1 nodes *NodeUsage, 2 demands Demands, 3 groups Groups",
    "UsageReply": "1 status Status, 2 usage Usage",
    "Node": "1 id bytes, 26 labels *Text",
    "NodesReply": "1 status Status, 2 items *Node",
    "GroupsReply": "1 status Status, 2 items *Group",
    "Share": "2 quantity double",
    "Assigned": "1 name string, 2 shares *Share",
    "PythonFunction": "1 module string",
    "Function": "2 python PythonFunction",
    "Actor": "4 job_id bytes, 12 name string, 15 assigned *Assigned, 17 function Function, "
    "20 started_ms uint64, 23 class_name string, 28 resources *Amount, 29 node_id bytes, 35 selector *Text",
    "ActorFilter": "3 state int32",
    "ActorsRequest": "1 of_dead_jobs bool, 2 limit int64, 3 filter ActorFilter",
    "ActorsReply": "1 status Status, 2 items *Actor",
    "TaskInfo": "1 type int32, 2 name string, 8 parent_id bytes, 13 resources *Amount, 28 selector *Text",
    "TaskUpdates": "1 node_id bytes, 14 times_ns *Time",
    "Task": "1 id bytes, 3 info TaskInfo, 4 updates TaskUpdates, 6 job_id bytes",
    "StateIs": "2 state string",
    "TaskFilter": "6 state bytes",
    "TasksRequest": "3 limit int64, 4 filter TaskFilter",
    "TasksReply": "1 status Status, 2 items *Task",
    "JobConfig": "6 metadata *Text",
    "Job": "1 id bytes, 6 config JobConfig, 8 ended_ms uint64",
    "JobsRequest": "2 id string, 3 skip_submission bool, 4 skip_running_tasks bool",
    "JobsReply": "1 status Status, 2 items *Job",
    "Anything": "",
    "Autoscaling": "3 requested *Anything, 7 starting *Anything",
    "AutoscalingReply": "1 autoscaling Autoscaling",
    "ValueRequest": "1 key bytes",
    "ValueReply": "2 value bytes",
}


def _classes() -> dict[str, Any]:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="rayvitals_gcs.proto", package="gcs", syntax="proto3")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, field_name, kind in (each.split() for each in fields.split(",") if each):
            label = kinds.LABEL_REPEATED if kind.startswith("*") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=int(number), label=label)
            if (kind := kind.lstrip("*")) in _SCHEMA:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".gcs.{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    return {name.removeprefix("gcs."): kind for name, kind in message_factory.GetMessages([file]).items()}


MESSAGES = _classes()
