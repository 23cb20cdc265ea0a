// The parts of the AWS SDK that pipe uses. They are built into a file of their own, which is loaded only for s3://.
export { GetObjectCommand, HeadObjectCommand, S3Client } from '@aws-sdk/client-s3';
export { Upload } from '@aws-sdk/lib-storage';
export { loadConfig } from '@smithy/core/config';
