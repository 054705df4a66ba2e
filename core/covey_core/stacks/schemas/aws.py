"""CloudFormation's names for servers, firewalls and volumes."""

from covey_core.stacks.schema import Property, ResourceType
from covey_core.stacks.schemas import LIST, REQUIRED, TEXT, attributes, fixed, lacking, whole

_TAGS = Property("list", schema={"Key": REQUIRED, "Value": REQUIRED})
_RULES = Property(
    "list",
    schema={
        **dict.fromkeys(("IpProtocol", "FromPort", "ToPort", "CidrIp"), TEXT),
        **dict.fromkeys(("SourceSecurityGroupId", "SourceSecurityGroupName"), TEXT),
        **lacking("SourceSecurityGroupOwnerId"),
    },
)

TYPES = (
    ResourceType(
        "AWS::EC2::Instance",
        "A machine, with an agent",
        {
            **fixed(
                ImageId=REQUIRED, InstanceType=REQUIRED, KeyName=TEXT, AvailabilityZone=TEXT, UserData=TEXT
            ),
            "SecurityGroups": LIST,
            "SecurityGroupIds": LIST,
            "Tags": _TAGS,
            **lacking(
                "DisableApiTermination KernelId Monitoring PlacementGroupName PrivateIpAddress RamDiskId "
                "NetworkInterfaces SourceDestCheck SubnetId NovaSchedulerHints Tenancy BlockDeviceMappings",
                Volumes=[],
            ),
        },
        attributes("AvailabilityZone PrivateDnsName PublicDnsName PrivateIp PublicIp"),
        needs="machines",
    ),
    ResourceType(
        "AWS::EC2::SecurityGroup",
        "Firewall rules for servers",
        {
            "GroupDescription": REQUIRED,
            "SecurityGroupIngress": _RULES,
            "SecurityGroupEgress": _RULES,
            **lacking("VpcId"),
        },
        attributes(),
    ),
    ResourceType(
        "AWS::EC2::Volume",
        "A disk, with its size in GiB",
        {
            **fixed(Size=whole(1, required=True), AvailabilityZone=REQUIRED),
            "Tags": _TAGS,
            **lacking("SnapshotId"),
        },
        attributes(),
        needs="volumes",
    ),
    ResourceType(
        "AWS::EC2::VolumeAttachment",
        "Attaches a volume to a server",
        fixed(InstanceId=REQUIRED, VolumeId=REQUIRED, Device=REQUIRED),
        attributes(),
        needs="volumes",
    ),
)
