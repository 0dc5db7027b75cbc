include cc/testing/harness.mk
