apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: instancetypes.accelscout.io
spec:
  group: accelscout.io
  scope: Cluster
  names: {kind: InstanceType, listKind: InstanceTypeList, plural: instancetypes, singular: instancetype}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Family, type: string, jsonPath: .spec.family}
        - {name: Tier, type: string, jsonPath: .spec.tier}
        - {name: CPU, type: string, jsonPath: .spec.unitResources.cpu}
        - {name: RAM, type: string, jsonPath: .spec.unitResources.ram}
        - {name: Storage, type: string, jsonPath: .spec.localStorage}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: The CPU and RAM that go with one accelerator of a family, on one OS and architecture.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [unitResources]
              properties:
                acceleratable: {type: boolean, description: False for nodes with no accelerator.}
                family: {type: string, description: The family label of the type's Nodes.}
                tier: {type: string}
                os: {type: string}
                arch: {type: string}
                unitResources:
                  description: >-
                    The default limit for one whole accelerator, and the cap on an explicit one. With overcommit the
                    request is a tenth of the CPU and an eighth of the RAM. Without it, the request is the limit.
                  type: object
                  required: [cpu, ram]
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: unitResources is immutable; delete the type and create it again
                  properties:
                    cpu: &quantity
                      x-kubernetes-int-or-string: true
                      anyOf: [{type: integer}, {type: string}]
                      pattern: '^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE])?$'
                    ram: *quantity
                localStorage: *quantity
