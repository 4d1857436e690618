"""The second person extractor: RefineNet, a stacked hourglass and Pose_3D, trained by the user."""
