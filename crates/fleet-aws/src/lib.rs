//! The fleet's traits on Auto Scaling, SQS, CloudWatch and DynamoDB.
