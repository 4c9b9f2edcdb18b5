AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: A Python stage as a Lambda function, from one bucket to another. See README.md.

Parameters:
  Runtime:
    Description: "`sam build` needs the same version of Python on your PATH."
    Type: String
    Default: python3.13

Resources:
  Stage:
    Type: AWS::Serverless::Function
    Properties:
      # `sam build` installs this folder's requirements.txt.
      CodeUri: function
      Runtime: !Ref Runtime
      Handler: penstock.aws_lambda.handler
      Layers: [!Ref Penstock]
      # Each 1,769 MB buys one core, and so one compute process.
      MemorySize: 1769
      Timeout: 60
      Environment:
        Variables:
          PENSTOCK_OUTPUT: !Sub s3://${Output}
          PENSTOCK_SUFFIX: .html
          PENSTOCK_APPLY: ""
      Policies:
        - S3ReadPolicy: {BucketName: !Ref Input}
        - Statement:
            - Effect: Allow
              Action: [s3:PutObject, s3:AbortMultipartUpload]
              Resource: !Sub ${Output.Arn}/*
      Events:
        Uploads:
          Type: SQS
          Properties:
            Queue: !GetAtt Queue.Arn
            BatchSize: 100
            MaximumBatchingWindowInSeconds: 1
            # Without this, Lambda deletes the failed messages too.
            FunctionResponseTypes: [ReportBatchItemFailures]

  Penstock:
    Type: AWS::Serverless::LayerVersion
    Properties:
      Description: The penstock binary and Python package, from scripts/build-layer.
      ContentUri: ../../dist/layer
      RetentionPolicy: Delete

  Input:
    Type: AWS::S3::Bucket
    DependsOn: QueuePolicy
    Properties:
      NotificationConfiguration:
        QueueConfigurations:
          - {Event: "s3:ObjectCreated:*", Queue: !GetAtt Queue.Arn}

  Output:
    Type: AWS::S3::Bucket

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      # Six times the function's timeout, as AWS advises.
      VisibilityTimeout: 360
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn
        maxReceiveCount: 5

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: s3.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}

Outputs:
  Input:
    Description: Put Markdown files in this bucket.
    Value: !Ref Input
  Output:
    Description: Their HTML appears in this one.
    Value: !Ref Output
